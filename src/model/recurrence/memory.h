#pragma once

#include "src/model/backend.h"

namespace patchsweep::model {

// The records and the states of a model's recurrent layers, with the ledger that says whose they are.
class RecurrentMemory {
 public:
  explicit RecurrentMemory(Backend& backend) : backend_(backend) {}

  // Starts a unit, with nothing remembered.
  void reset(const RecurrentRoom& room);
  void release();

  RecurrentLedger& ledger() { return ledger_; }

  // Adds its lists to the batch's inputs. A model with no recurrent layer has none.
  RecurrentPlan plan(Batch& batch);

  LayerMemory of_layer(int layer) const;

 private:
  Backend& backend_;
  RecurrentLedger ledger_{{}};
  Tensor records_;  // both have the recurrent layers as their first axis
  Tensor states_;
};

}  // namespace patchsweep::model
