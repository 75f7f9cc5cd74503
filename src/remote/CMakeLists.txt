add_part(remote WITH_SUBFOLDERS USES io HIDES cpr::cpr CURL::libcurl OpenSSL::Crypto)
optimize_lightly(remote)
