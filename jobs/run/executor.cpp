#include "jobs/run/executor.h"

#include "src/arch/checkpoint.h"
#include "src/arch/config.h"
#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/wire.h"
#include "src/engine/checks/start_up.h"

namespace patchsweep {

template <class Work>
Columns Executor::compute(const Work& work, const Request& request) {
  return execute(work, loaded(request.model), request.budget);
}

Columns Executor::compute(const ChatRequest& work, const Request&) {
  return group_.rank() == 0 ? chat_.ask(work, group_) : Columns();
}

std::string Executor::run(std::string request_bytes) {
  const auto request = from_wire<Request>(std::move(request_bytes));
  const Clock::time_point start = Clock::now();
  const Columns outcomes = std::visit([&](const auto& work) { return compute(work, request); }, request.work);
  log_debug("computed {} rows in {:.3f} s", outcomes.rows(), seconds_since(start));
  return group_.rank() == 0 ? to_wire(outcomes) : "";
}

void Executor::start_over() {
  if (loaded_) loaded_->engine.forget();
}

LoadedModel& Executor::loaded(const Request::Model& model) {
  if (loaded_ && loaded_name_ == model) return *loaded_;
  loaded_.reset();
  const Clock::time_point start = Clock::now();
  at_place(fmt::format("on {}", host_name()), [&] {
    const Architecture architecture = read_architecture(model.folder);
    const ModelOptions options = choose_backend(architecture, {.dtype = model.dtype, .gpu = gpu_}, group_);
    loaded_.emplace(Engine(architecture, Checkpoint(model.folder), options, group_),
                    Tokenizer::load(fs::path(model.folder) / "tokenizer.json"));
  });
  loaded_name_ = model;
  log_debug("loaded the model in {:.1f} s", seconds_since(start));
  return *loaded_;
}

}  // namespace patchsweep
