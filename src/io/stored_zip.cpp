#include "src/io/stored_zip.h"

#include <zip.h>

#include "src/base/error.h"

namespace patchsweep::io {

StoredZip::StoredZip(const fs::path& path)
    : path_(path),
      archive_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard),
      open_member_(nullptr, zip_fclose) {
  const char* fix = "delete it and download or copy it again";
  if (!archive_)
    throw InputError("the file is truncated, or is no ZIP archive (a git-lfs pointer, perhaps); {}", fix);
  const uintmax_t file_size = fs::file_size(path);
  const zip_int64_t members = zip_get_num_entries(archive_.get(), 0);
  for (zip_int64_t index = 0; index < members; ++index) {
    zip_stat_t facts;
    if (zip_stat_index(archive_.get(), index, 0, &facts) != 0 || facts.comp_size > file_size)
      throw InputError("the archive is damaged; {}", fix);
    if (facts.comp_method != ZIP_CM_STORE || facts.size != facts.comp_size)
      throw InputError("the archive has been compressed; use the file as it was first saved");
    sizes_[facts.name] = static_cast<int64_t>(facts.size);
  }
}

void StoredZip::read_at(const std::string& member, int64_t offset, char* into, int64_t count) const {
  if (!open_member_ || open_name_ != member) {
    // The flag asks for the bytes as they are stored, which spares libzip a checksum of each part.
    open_member_.reset(zip_fopen(archive_.get(), member.c_str(), ZIP_FL_COMPRESSED));
    open_name_ = member;
  }
  if (!open_member_ || zip_fseek(open_member_.get(), offset, SEEK_SET) != 0 ||
      zip_fread(open_member_.get(), into, count) != count) {
    throw InputError("{}: its member {:?} cannot be read; delete the file and download or copy it again",
                     path_.string(), member);
  }
}

}  // namespace patchsweep::io
