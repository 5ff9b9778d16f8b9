#pragma once

#include "client/formats/tf_data.h"
#include "tensor/tensor_source.h"

namespace warmstore {

// Appends a tensor that passed CheckWholeTensors to a .data file that has `offset` bytes so far.
// Returns DATA_LOSS if the ends of its strings or variants do not ascend to its last byte.
// Memory does not grow with the tensor, except by 8 bytes for each variant.
absl::StatusOr<TfElements> WriteTfElements(const TensorSource& tensor, uint64_t offset,
                                           ByteSink& sink);

}  // namespace warmstore
