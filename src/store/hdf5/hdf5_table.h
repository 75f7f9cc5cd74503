#pragma once

#include <highfive/H5File.hpp>

#include "src/store/hdf5/text_runs.h"

namespace patchsweep::store {

// Columns as the datasets of an HDF5 group, with a named coordinate on every axis, as xarray needs.
class Hdf5Table {
 public:
  // Makes room for `rows` rows of the same columns as `example`.
  static Hdf5Table create(HighFive::Group group, const Columns& example, int64_t rows);
  static Hdf5Table open(const HighFive::Group& group);

  int64_t rows() const { return rows_; }
  void write(int64_t first, const Columns& columns);

  // The columns in `known` are taken from there, and not from the file.
  Columns read(int64_t first, int64_t count, TextColumns known = {}) const;

 private:
  Columns empty_;
  std::vector<HighFive::DataSet> datasets_;
  int64_t rows_ = 0;
};

}  // namespace patchsweep::store
