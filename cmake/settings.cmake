# Language, warnings and output folders, shared by every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Programs find the library by relative paths alone, in the build tree as when installed.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
list(PREPEND CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${bin_to_lib}" "$ORIGIN/../lib")
list(REMOVE_DUPLICATES CMAKE_INSTALL_RPATH)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Contraction is off so that a*b+c rounds alike on every CPU; kernels ask for fused operations by name.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-ffp-contract=off>")

# Most files include these. ccache cannot cache a build that precompiles them, and gains more.
set(headroom_common_headers <algorithm> <chrono> <complex> <filesystem> <functional> <map> <memory> <mutex> <optional>
  <set> <span> <sstream> <variant> <vector> <fmt/format.h>)
if(CMAKE_CXX_COMPILER_LAUNCHER AND NOT HEADROOM_SANITIZE)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
elseif(HEADROOM_UNITY)
  # g++ collects its garbage from 128 MB on, which a precompiled header almost fills. The code does not change.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=600000>)
endif()

if(HEADROOM_SANITIZE)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR HEADROOM_CUDA OR NOT HEADROOM_TESTS)
    message(FATAL_ERROR "HEADROOM_SANITIZE needs clang, the tests and HEADROOM_CUDA=OFF. scripts/sanitize sets that up.")
  endif()
  add_compile_options(-O0 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# Sources are found by folder. Those under a cuda/ folder go to ${out}_cuda, the rest to ${out}.
function(headroom_sources out)
  set(patterns)
  foreach(folder IN LISTS ARGN)
    list(APPEND patterns ${folder}/*.cpp ${folder}/*.cu)
  endforeach()
  file(GLOB_RECURSE host RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
  set(cuda ${host})
  list(FILTER host EXCLUDE REGEX "(^|/)cuda/")
  list(FILTER cuda INCLUDE REGEX "(^|/)cuda/")
  set(${out} ${host} PARENT_SCOPE)
  set(${out}_cuda ${cuda} PARENT_SCOPE)
endfunction()

# Compiles a target's C++ sources a folder at a time, since most of a small file's time goes to the headers and
# templates that its neighbours need too. Highway compiles a kernel by including its file again, so cpu/ stays apart.
function(headroom_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${HEADROOM_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "(^|/)cpu/")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in/${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
