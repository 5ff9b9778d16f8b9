#pragma once

#include "server/dataset/data_root.h"
#include "storage/store_folder.h"

namespace warmstore {

// A data root that is the objects under s3://BUCKET/PREFIX. Its cache lies in `folder`.
absl::StatusOr<std::unique_ptr<DataRoot>> OpenBucketRoot(const std::string& url,
                                                         const StoreFolder& folder,
                                                         uint64_t cache_bytes,
                                                         size_t most_transfers);

}  // namespace warmstore
