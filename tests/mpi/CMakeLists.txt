if(NOT MPIEXEC_EXECUTABLE)
  return()
endif()
add_executable(headroom-mpi-tests failure_test.cpp ranks.cpp solve_test.cpp ../linear/spectra.cpp
  ../io/bytes/archives.cpp ../support/machine.cpp ../support/scratch.cpp)
target_include_directories(headroom-mpi-tests PRIVATE ..)
set_source_files_properties(ranks.cpp PROPERTIES COMPILE_DEFINITIONS HEADROOM_MPIRUN="${MPIEXEC_EXECUTABLE}")
target_compile_options(headroom-mpi-tests PRIVATE -O0)
target_link_libraries(headroom-mpi-tests PRIVATE
  headroom_internal GTest::gtest_main GTest::gmock nlohmann_json::nlohmann_json ZLIB::ZLIB
  ${LibArchive_LIBRARIES} ${LAPACKE_LIBRARY} LAPACK::LAPACK)
add_dependencies(headroom-mpi-tests headroom-mpi)
gtest_discover_tests(headroom-mpi-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES PROCESSORS 4)
