add_part(base USES fmt::fmt Threads::Threads HIDES spdlog::spdlog PkgConfig::xxhash)
