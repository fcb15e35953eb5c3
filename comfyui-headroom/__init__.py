"""Copy or link this folder into ComfyUI's `custom_nodes`, and install Headroom in ComfyUI's Python."""

from headroom.comfyui import HeadroomAccelerate

NODE_CLASS_MAPPINGS = {"HeadroomAccelerate": HeadroomAccelerate}
NODE_DISPLAY_NAME_MAPPINGS = {"HeadroomAccelerate": "Headroom: accelerate model"}
