find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*/*_test.cpp fuzz/*_test.cpp)
add_executable(unit-tests ${unit_sources} fuzz/parsers.cpp)
target_link_libraries(unit-tests PRIVATE jobs cluster torch hwy::hwy rapidcheck GTest::gmock_main)
target_compile_definitions(unit-tests PRIVATE ${instruction_sets})
# Tests run briefly, and compile much faster this way.
target_compile_options(unit-tests PRIVATE -O0)
foreach(shard 0 1)
  add_test(NAME unit-tests-${shard} COMMAND unit-tests --gtest_brief=1)
  set_tests_properties(unit-tests-${shard} PROPERTIES ENVIRONMENT
    "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard};RC_PARAMS=seed=1 max_success=2000;SPDLOG_LEVEL=error")
endforeach()

add_executable(text-probe support/tools/text_probe.cpp)
target_link_libraries(text-probe PRIVATE text)

add_executable(statistics-probe support/tools/statistics_probe.cpp)
target_link_libraries(statistics-probe PRIVATE analysis)

add_executable(crash-probe support/tools/crash_probe.cpp)
target_link_libraries(crash-probe PRIVATE jobs cluster)

add_executable(device-check device/device_check.cpp device/plain_hash.cpp)
target_link_libraries(device-check PRIVATE engine cluster)
add_test(NAME device-check COMMAND device-check)

# Other builds link these. Here they are compiled so that they are checked.
add_library(linked-elsewhere OBJECT fuzz/entry.cpp device/wheel/plain_kernels.cpp)
target_link_libraries(linked-elsewhere PRIVATE model torch)
