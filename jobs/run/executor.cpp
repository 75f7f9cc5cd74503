#include "jobs/run/executor.h"

#include "jobs/kinds/job_kind.h"
#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/wire.h"

namespace patchsweep {

template <class Work>
Columns Executor::compute(const Work& work, const Request::Model& model) {
  Loaded& own = loaded(model);
  return execute(work, own.engine, own.tokenizer);
}

Columns Executor::compute(const ChatRequest& work, const Request::Model&) {
  return group_.rank() == 0 ? chat_.ask(work, group_) : Columns();
}

std::string Executor::run(std::string request_bytes) {
  const auto request = from_wire<Request>(std::move(request_bytes));
  const Clock::time_point start = Clock::now();
  const Columns outcomes =
      std::visit([&](const auto& work) { return compute(work, request.model); }, request.work);
  log_debug("computed {} rows in {:.3f} s", outcomes.rows(), seconds_since(start));
  return group_.rank() == 0 ? to_wire(outcomes) : "";
}

void Executor::start_over() {
  if (loaded_) loaded_->engine.forget();
}

Executor::Loaded& Executor::loaded(const Request::Model& model) {
  if (loaded_ && loaded_->model == model) return *loaded_;
  loaded_.reset();
  const Clock::time_point start = Clock::now();
  at_place(fmt::format("on {}", host_name()), [&] {
    loaded_.emplace(model, Engine::load(model.folder, {model.dtype, gpu_, model.cache_bytes}, group_),
                    Tokenizer::load(fs::path(model.folder) / "tokenizer.json"));
  });
  log_debug("loaded the model in {:.1f} s", seconds_since(start));
  return *loaded_;
}

}  // namespace patchsweep
