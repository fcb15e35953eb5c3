# What the command shares with headroom-mpi. Parsing and printing gain nothing from optimisation, and CLI11 is slow
# to optimise.
headroom_sources(common common)
add_library(headroom_cli_common OBJECT ${common})
target_include_directories(headroom_cli_common PUBLIC .)
target_compile_options(headroom_cli_common PUBLIC -O0)
target_link_libraries(headroom_cli_common PUBLIC headroom_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
headroom_compile_by_folder(headroom_cli_common)

headroom_sources(commands attend solve sweep tools)
add_executable(headroom_cli main.cpp ${commands})
set_target_properties(headroom_cli PROPERTIES OUTPUT_NAME headroom)
target_link_libraries(headroom_cli PRIVATE headroom_cli_common)
# Each file compiles all of CLI11 again, so here all folders make one file.
set_target_properties(headroom_cli PROPERTIES UNITY_BUILD ${HEADROOM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(headroom_cli headroom_modules)
install(TARGETS headroom_cli)
