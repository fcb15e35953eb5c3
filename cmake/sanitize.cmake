# What HEADROOM_SANITIZE changes in single targets. The sanitizers' own flags are in settings.cmake.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR HEADROOM_HAS_CUDA OR NOT HEADROOM_TESTS)
  message(FATAL_ERROR "HEADROOM_SANITIZE needs clang and the tests, without CUDA. scripts/sanitize sets that up.")
endif()

function(headroom_add_flags flags)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set_property(SOURCE ${sources} TARGET_DIRECTORY headroom APPEND PROPERTY COMPILE_OPTIONS ${flags})
  if("-O1" IN_LIST flags)
    set_property(SOURCE ${sources} TARGET_DIRECTORY headroom PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

# Optimising instrumented code would be most of the build's time, so only the hot loops get it.
headroom_add_flags(-O1 linear/dense/cpu/*.cpp linear/check/*.cpp backtest/cpu/*.cpp backtest/reference/*.cpp
  attention/forward/cpu/*.cpp attention/decoding/cpu/*.cpp attention/common/reference.cpp attention/forward/naive.cpp)
headroom_add_flags(-O0 report/*.cpp)
target_compile_options(headroom-tests PRIVATE -O0)

# libFuzzer is steered by the parsers' branches alone.
headroom_add_flags("-O1;-fsanitize=fuzzer-no-link" io/*.cpp backtest/rules/*.cpp backtest/parameter.cpp
  runtime/cost/calibration.cpp base/json_size.cpp)

set(common <algorithm> <chrono> <complex> <filesystem> <functional> <map> <optional> <set> <span> <variant> <vector>
  <fmt/format.h>)
target_precompile_headers(headroom PRIVATE ${common})
target_precompile_headers(headroom_cli PRIVATE ${common} <CLI/CLI.hpp> <nlohmann/json.hpp>)
target_precompile_headers(headroom-tests PRIVATE ${common} <gmock/gmock.h> <gtest/gtest.h> <nlohmann/json.hpp> <rapidcheck.h>)

add_subdirectory(tests/fuzz)
