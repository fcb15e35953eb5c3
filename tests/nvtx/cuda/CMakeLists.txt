find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT NVTX_INCLUDE_DIR)
  return()
endif()
add_library(nvtx-recorder MODULE recorder.cpp)
target_include_directories(nvtx-recorder SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
add_test(NAME Nvtx.NamesTheEnginesAndTheirPhases COMMAND headroom-tests --gtest_filter=*Stress.EightThreads*cpu)
set_tests_properties(Nvtx.NamesTheEnginesAndTheirPhases PROPERTIES
  ENVIRONMENT NVTX_INJECTION64_PATH=$<TARGET_FILE:nvtx-recorder>
  PASS_REGULAR_EXPRESSION "attend attend.check solve .*solve.factor .*solve.refine sweep .*sweep.run. 0 left open")
