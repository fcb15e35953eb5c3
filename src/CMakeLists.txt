set(library_needs ${LAPACKE_LIBRARY} LAPACK::LAPACK BLAS::BLAS OpenMP::OpenMP_CXX hwy::hwy fmt::fmt
  nlohmann_json::nlohmann_json absl::time ${Iconv_LIBRARIES} ZLIB::ZLIB ${CMAKE_DL_LIBS})
add_library(headroom SHARED)
headroom_sources(remaining base runtime linear backtest attention full_rate ceilings io cluster results report tools)

# headroom_part(TARGET REGEX [OPTION...]): compiles the remaining sources that match, with options of their own.
function(headroom_part part pattern)
  set(sources ${remaining})
  list(FILTER sources INCLUDE REGEX "^(${pattern})")
  list(REMOVE_ITEM remaining ${sources})
  set(remaining ${remaining} PARENT_SCOPE)
  add_library(${part} OBJECT ${sources})
  target_compile_options(${part} PRIVATE ${ARGN})
  target_compile_definitions(${part} PRIVATE HEADROOM_VERSION="${PROJECT_VERSION}")
  target_include_directories(${part} PRIVATE . ../include)
  target_include_directories(${part} SYSTEM PRIVATE ${MUMPS_INCLUDE_DIR} ${METIS_INCLUDE_DIR} ${LibArchive_INCLUDE_DIRS})
  target_link_libraries(${part} PRIVATE ${library_needs})
  target_precompile_headers(${part} PRIVATE ${headroom_common_headers})
  headroom_compile_by_folder(${part})
  target_sources(headroom PRIVATE $<TARGET_OBJECTS:${part}>)
endfunction()

if(HEADROOM_SANITIZE)
  # libFuzzer is steered by the parsers' branches alone. Of the rest only the hot loops are optimised, since
  # optimising instrumented code would be most of the build's time.
  headroom_part(headroom_parsers "io|cluster|backtest/(rules|parameter)|runtime/cost|base/json_size|results/probe"
    -O1 -fsanitize=fuzzer-no-link)
  headroom_part(headroom_loops ".*/cpu/|linear/check|backtest/reference|attention/.*(reference|naive)" -O1)
endif()
# These folders parse rules, weigh costs and write results. They gain nothing from the slow levels of optimisation.
headroom_part(headroom_cold "backtest/rules|runtime/cost|io/system|results|report|tools" $<$<CONFIG:Release>:-O1>)
headroom_part(headroom_hot ".")
# NVTX is a header of the toolkit. Only this file sees it, so the others compile alike with and without CUDA.
set_source_files_properties(runtime/nvtx/range.cpp PROPERTIES INCLUDE_DIRECTORIES "${CUDAToolkit_INCLUDE_DIRS}")
add_library(headroom::headroom ALIAS headroom)
target_compile_features(headroom PUBLIC cxx_std_20)
target_include_directories(headroom
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(headroom PRIVATE ${library_needs})
# base/forks.cpp stands between the library and the locks around its static objects.
foreach(step acquire release abort)
  target_link_options(headroom PRIVATE LINKER:--wrap=__cxa_guard_${step})
endforeach()

# It runs before OpenBLAS starts, and before a sanitizer could.
add_library(headroom_preload SHARED module/preload.cpp)
target_include_directories(headroom_preload PRIVATE .)
target_compile_options(headroom_preload PRIVATE -fno-sanitize=all)
target_link_options(headroom_preload PRIVATE LINKER:-z,initfirst)
target_link_libraries(headroom PRIVATE headroom_preload)
install(TARGETS headroom headroom_preload EXPORT headroom)

# The library with its private headers, for the project's own programs.
add_library(headroom_internal INTERFACE)
target_include_directories(headroom_internal INTERFACE .)
target_link_libraries(headroom_internal INTERFACE headroom fmt::fmt nlohmann_json::nlohmann_json)

# A module: the cuda/ folders of some parts, behind one entry point.
function(headroom_module name)
  cmake_parse_arguments(module "" "" "PARTS;LINKS" ${ARGN})
  headroom_sources(parts ${module_PARTS})
  set(target headroom_${name})
  add_library(${target} MODULE module/entry.cpp ${parts_cuda})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_compile_definitions(${target} PRIVATE HEADROOM_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${target} PRIVATE headroom_internal CUDA::cudart_static ${module_LINKS})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  headroom_compile_by_folder(${target})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  add_dependencies(headroom_modules ${target})
endfunction()

add_custom_target(headroom_modules)

foreach(name mumps archive)
  add_library(headroom_${name} MODULE module/${name}.cpp)
  target_include_directories(headroom_${name} PRIVATE .)
  target_compile_definitions(headroom_${name} PRIVATE HEADROOM_VERSION="${PROJECT_VERSION}")
  install(TARGETS headroom_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  add_dependencies(headroom_modules headroom_${name})
endforeach()
target_link_libraries(headroom_archive PRIVATE LibArchive::LibArchive)
# OpenBLAS is linked first, so that MUMPS uses it whatever the system's default BLAS is.
target_link_options(headroom_mumps PRIVATE LINKER:--no-as-needed)
target_link_libraries(headroom_mumps PRIVATE LAPACK::LAPACK ${mumps_libraries} ${METIS_LIBRARY})
target_include_directories(headroom_mumps SYSTEM PRIVATE ${MUMPS_INCLUDE_DIR} ${METIS_INCLUDE_DIR})

if(HEADROOM_HAS_CUDA)
  set_source_files_properties(backtest/signals/cuda/series.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
  headroom_module(cuda PARTS runtime linear/small backtest attention full_rate/passes ceilings/cuda tools)
  headroom_module(cublas PARTS linear/dense linear/least_squares full_rate/products ceilings/products
    LINKS CUDA::cublas CUDA::cublasLt CUDA::cusolver)
endif()
