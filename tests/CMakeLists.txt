include(GoogleTest)

headroom_sources(tests support base runtime linear backtest attention full_rate ceilings io tools report cli bench)
add_executable(headroom-tests ${tests})
target_include_directories(headroom-tests PRIVATE . ../bench)
target_compile_definitions(headroom-tests PRIVATE HEADROOM_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_compile_options(headroom-tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O$<IF:$<BOOL:${HEADROOM_SANITIZE}>,0,1>>)
target_precompile_headers(headroom-tests PRIVATE
  ${headroom_common_headers} <gmock/gmock.h> <gtest/gtest.h> <nlohmann/json.hpp> <rapidcheck.h>)
target_link_libraries(headroom-tests PRIVATE
  headroom_internal GTest::gtest_main GTest::gmock rapidcheck nlohmann_json::nlohmann_json ZLIB::ZLIB hwy::hwy
  absl::time ${LibArchive_LIBRARIES} ${LAPACKE_LIBRARY} LAPACK::LAPACK)
if(HEADROOM_HAS_CUDA AND tests_cuda)
  target_sources(headroom-tests PRIVATE ${tests_cuda})
  target_link_libraries(headroom-tests PRIVATE CUDA::cudart_static)
  string(REGEX MATCH 90a sm90a "${CMAKE_CUDA_ARCHITECTURES}")
  set_source_files_properties(attention/forward/cuda/gpu_test.cpp PROPERTIES
    COMPILE_DEFINITIONS HEADROOM_BUILT_FOR_SM90A=$<IF:$<BOOL:${sm90a}>,true,false>)
endif()
headroom_compile_by_folder(headroom-tests)
add_dependencies(headroom-tests headroom_cli)
# These measure or take the whole GPU's memory.
set(alone OutOfGpuMemory.*:AutoOnAFullGpu.*:Lanes.AThousandRoundsLeakNothing)
gtest_discover_tests(headroom-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER -${alone})
add_test(NAME AloneOnTheGpu COMMAND headroom-tests --gtest_filter=${alone})
set_tests_properties(AloneOnTheGpu PROPERTIES RUN_SERIAL ON SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")

if(HEADROOM_HAS_CUDA)
  add_subdirectory(nvtx/cuda)
elseif(HEADROOM_SANITIZE)
  add_subdirectory(fuzz)
endif()

add_test(NAME Scripts.SetUp COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/setup_test.sh)
add_test(NAME Scripts.Layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/layers_test.sh)
add_test(NAME Package.NamesAllThatIsMissing
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/missing_test.sh ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR}
    -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM})

set(installed ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME Package.Installs
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${installed}/prefix)
add_test(NAME Package.RunsTheCommand COMMAND ${installed}/prefix/${CMAKE_INSTALL_BINDIR}/headroom --version)
add_test(NAME Package.BuildsAUsersProject
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/install ${installed}/project
    --build-generator ${CMAKE_GENERATOR}
    --build-options -DCMAKE_PREFIX_PATH=${installed}/prefix -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
      -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}
    --test-command uses-headroom)
add_test(NAME Package.IsRemoved COMMAND ${CMAKE_COMMAND} -E rm -rf ${installed})
set_tests_properties(Package.Installs PROPERTIES FIXTURES_SETUP package)
set_tests_properties(Package.RunsTheCommand Package.BuildsAUsersProject PROPERTIES FIXTURES_REQUIRED package)
set_tests_properties(Package.IsRemoved PROPERTIES FIXTURES_CLEANUP package)
