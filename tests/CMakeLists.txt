find_package(GTest REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp)
add_executable(unit-tests ${unit_sources})
target_link_libraries(unit-tests PRIVATE jobs cluster GTest::gmock_main)
# Tests run briefly, and compile much faster this way.
target_compile_options(unit-tests PRIVATE -O0)
add_test(NAME unit-tests COMMAND unit-tests --gtest_brief=1)

add_executable(text-probe tools/text_probe.cpp)
target_link_libraries(text-probe PRIVATE text)

add_executable(statistics-probe tools/statistics_probe.cpp)
target_link_libraries(statistics-probe PRIVATE analysis)

add_executable(device-check device/device_check.cpp device/plain_hash.cpp)
target_link_libraries(device-check PRIVATE engine cluster)
add_test(NAME device-check COMMAND device-check)
