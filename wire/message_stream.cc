#include "wire/message_stream.h"

#include <mutex>

namespace warmstore {
namespace {

constexpr size_t kMaxIdleBlocks = 16;

struct Pool {
  std::mutex mutex;
  std::vector<std::unique_ptr<PayloadBlock>> idle;
};

// Never destroyed, because gRPC's threads may return blocks during exit.
Pool& ThePool() {
  static Pool& pool = *new Pool;
  return pool;
}

}  // namespace

void ReturnToPool::operator()(PayloadBlock* block) const {
  std::unique_ptr<PayloadBlock> owned(block);
  Pool& pool = ThePool();
  const std::lock_guard lock(pool.mutex);
  if (pool.idle.size() < kMaxIdleBlocks) pool.idle.push_back(std::move(owned));
}

PooledBlock TakeBlock() {
  Pool& pool = ThePool();
  const std::lock_guard lock(pool.mutex);
  if (pool.idle.empty()) return PooledBlock(new PayloadBlock);
  PooledBlock block(pool.idle.back().release());
  pool.idle.pop_back();
  return block;
}

}  // namespace warmstore
