#include "storage/objects/object_cache.h"

namespace warmstore {
namespace {

constexpr uint64_t kSlabs = 32;

}  // namespace

std::optional<uint64_t> ObjectCache::SizeOf(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto object = objects_.find(name);
  return object == objects_.end() ? std::nullopt : std::optional(object->second.size);
}

size_t ObjectCache::Read(const std::string& name, uint64_t offset, MutableBytes out) {
  for (std::unique_lock lock(mutex_);; filled_.wait(lock)) {
    const auto object = objects_.find(name);
    if (object == objects_.end()) return 0;
    const auto after = object->second.pieces.upper_bound(offset);
    if (after == object->second.pieces.begin()) return 0;
    const auto [start, piece] = *std::prev(after);
    if (offset - start >= piece.size) return 0;
    if (!piece.slab) continue;

    lock.unlock();
    out = out.first(std::min(out.size(), start + piece.size - offset));
    if (ReadExactly(*piece.slab->file, piece.position + offset - start, out).ok())
      return out.size();
    Forget(name);
    return 0;
  }
}

std::optional<Extent> ObjectCache::Claim(const std::string& name, uint64_t object_size,
                                         Extent wanted) {
  uint64_t begin = wanted.offset;
  uint64_t end = std::min(object_size, begin + wanted.size);
  if (begin >= end) return std::nullopt;
  const std::lock_guard lock(mutex_);
  Object& object = objects_[name];
  object.size = object_size;
  auto piece = object.pieces.upper_bound(begin);
  if (piece != object.pieces.begin()) --piece;
  for (; piece != object.pieces.end() && piece->first <= begin && begin < end; ++piece)
    begin = std::max(begin, piece->first + piece->second.size);
  if (piece != object.pieces.end()) end = std::min(end, piece->first);
  if (begin >= end) return std::nullopt;
  object.pieces.emplace(begin, Piece{end - begin});
  return Extent{begin, end - begin};
}

void ObjectCache::Fill(const std::string& name, uint64_t offset, Bytes contents) {
  const std::lock_guard writing(write_mutex_);
  Piece piece = contents.empty() ? Piece{} : Write(name, offset, contents);
  const std::lock_guard lock(mutex_);
  auto& pieces = objects_[name].pieces;
  if (piece.slab) {
    pieces[offset] = std::move(piece);
  } else if (pieces.erase(offset); pieces.empty()) {
    objects_.erase(name);
  }
  filled_.notify_all();
}

ObjectCache::Piece ObjectCache::Write(const std::string& name, uint64_t offset, Bytes contents) {
  while (!slabs_.empty() && used_ + contents.size() > limit_) DropOldestSlab();
  if (slabs_.empty() || slabs_.back()->size >= limit_ / kSlabs) {
    auto file = folder_.files().CreateScratch(folder_.ScratchFolder());
    if (!file.ok()) return {};
    slabs_.push_back(std::make_shared<Slab>(Slab{*std::move(file)}));
  }
  Slab& slab = *slabs_.back();
  if (!slab.file->Append(contents).ok()) {  // The disk is full, so saves need the room more.
    while (!slabs_.empty()) DropOldestSlab();
    return {};
  }
  used_ += contents.size();
  slab.pieces.emplace_back(name, offset);
  return {contents.size(), slabs_.back(), std::exchange(slab.size, slab.size + contents.size())};
}

void ObjectCache::DropOldestSlab() {
  const std::shared_ptr<Slab> slab = std::move(slabs_.front());
  slabs_.pop_front();
  used_ -= slab->size;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, offset] : slab->pieces) {
    auto& pieces = objects_[name].pieces;
    const auto piece = pieces.find(offset);
    if (piece != pieces.end() && piece->second.slab == slab) pieces.erase(piece);
    if (pieces.empty()) objects_.erase(name);
  }
}

void ObjectCache::Forget(const std::string& name) {
  const std::lock_guard lock(mutex_);
  auto& pieces = objects_[name].pieces;
  std::erase_if(pieces, [](const auto& entry) { return entry.second.slab != nullptr; });
  if (pieces.empty()) objects_.erase(name);
}

void ObjectCache::ForgetAll() {
  const std::lock_guard writing(write_mutex_);
  while (!slabs_.empty()) DropOldestSlab();
}

}  // namespace warmstore
