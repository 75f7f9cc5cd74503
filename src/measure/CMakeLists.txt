add_part(measure USES io)
target_include_directories(measure SYSTEM PUBLIC ${boost_include})
