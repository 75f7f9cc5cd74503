add_part(io USES base nlohmann_json::nlohmann_json HIDES ZLIB::ZLIB Iconv::Iconv PkgConfig::pcre2)
