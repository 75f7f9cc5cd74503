foreach(name scheduler size)
  add_executable(${name}-bench ${name}.cpp)
  target_link_libraries(${name}-bench PRIVATE jobs cluster ${device_parts})
endforeach()
