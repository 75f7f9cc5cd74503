#pragma once

#include <set>

#include "src/arch/architecture.h"
#include "src/study/spec/patch_spec.h"

// Holds what a study asks for against what its model has. Each check throws an InputError that names `place`.

namespace patchsweep::jobs {

void check_layer(int layer, int model_layers, const std::string& place);
void check_fits(const arch::Architecture& model, const Tokens& tokens, int further_tokens,
                const std::string& place);

int layer_at(double depth, int model_layers);

// The layers that a sweep lists, or all.
std::vector<study::LayerSet> listed_layers(const study::Sweep<study::LayerSet>& sweep, int model_layers);
std::vector<study::LayerSet> listed_heads(const study::Sweep<study::LayerSet>& sweep,
                                          const arch::Architecture& model, const std::set<int>& layers);

// Every layer that one of the patch's cells may act on.
std::set<int> reached_layers(const study::PatchSpec& patch, int model_layers);

// Of the site's activations, which must have one width in all of these layers.
int width_in(const std::set<int>& layers, Site site, const arch::Architecture& model,
             const std::string& place);

// Leaves out the dense layers. Throws if no router is left to read.
void keep_layers_with_routers(std::set<int>& layers, const arch::Architecture& model,
                              const std::string& place);

}  // namespace patchsweep::jobs
