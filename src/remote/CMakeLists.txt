add_part(remote USES io HIDES cpr::cpr CURL::libcurl OpenSSL::Crypto)
optimize_lightly(remote)
