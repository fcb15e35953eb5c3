find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_hint})

headroom_sources(bindings bindings)
nanobind_add_module(_native NB_DOMAIN headroom ${bindings})
target_include_directories(_native SYSTEM PRIVATE ${NB_DIR}/include)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_native PRIVATE headroom_internal OpenMP::OpenMP_CXX)
headroom_compile_by_folder(_native)
add_dependencies(_native headroom_modules)

# The generator imports the extension outside the package, so that building needs no NumPy.
set(package ${CMAKE_CURRENT_BINARY_DIR}/headroom)
file(MAKE_DIRECTORY ${package})
nanobind_add_stub(headroom_stub MODULE _native OUTPUT ${package}/_native.pyi PYTHON_PATH $<TARGET_FILE_DIR:_native>
  DEPENDS _native)

if(SKBUILD)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH "$ORIGIN/lib")
  install(TARGETS _native LIBRARY DESTINATION headroom)
  install(FILES ${package}/_native.pyi DESTINATION headroom)
  return()
endif()

# The build tree gets a package of links, so that an edit to a .py file needs no build.
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/../../lib")
file(GLOB modules CONFIGURE_DEPENDS headroom/*)
list(FILTER modules EXCLUDE REGEX "/__pycache__$")
file(GLOB earlier ${package}/*)
foreach(link IN LISTS earlier)
  if(IS_SYMLINK ${link})
    file(REMOVE ${link})
  endif()
endforeach()
foreach(source IN LISTS modules ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
