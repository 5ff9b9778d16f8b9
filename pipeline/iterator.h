// Running datasets.
//
// An iterator's state is a plain struct with `bool Next(Element&)`, and with
// `void Keep(Archive&)`, which lists the fields that change. Those are counters,
// buffered elements and inner iterators. Its randomness is a key and a count, so
// what it yields never depends on time or threads.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "pipeline/values/leaf.h"
#include "tensor/memory_budget.h"
#include "tensor/seeded_random.h"

namespace warmstore::pipeline {

class Archive;

// What all the iterators of one pipeline share.
struct Run {
  void CheckNotCancelled() const {
    if (is_cancelled.load(std::memory_order_relaxed)) Fail(Cancelled("the iterator was closed"));
  }

  // Pays the server's budget for the most that has been buffered so far.
  void PayFor(size_t bytes);

  size_t max_buffered_bytes = 0;
  uint64_t epoch = 0;
  bool checks_files = true;
  std::atomic<size_t> buffered_bytes = 0;
  std::atomic<size_t> unsaved_bytes = 0;  // Those of them that a saved state leaves out.
  std::atomic<bool> is_cancelled = false;

  std::atomic<size_t> paid_bytes = size_t{1} << 18;  // So much is free.
  std::mutex charge_mutex;
  MemoryCharge charge;
};

struct Context {
  // For the `index`th of the iterators that one stage opens.
  Context Child(uint64_t index) const { return {run, RandomBits(key, index)}; }

  Run* run;
  uint64_t key;  // Differs in each epoch and for each inner dataset.
};

// Memory that a stage holds, counted against the pipeline's limit.
class Holding {
 public:
  enum Saved : bool { kUnsaved, kSaved };

  explicit Holding(Context context, Saved saved = kSaved) : run_(context.run), saved_(saved) {}
  Holding(Holding&& other) noexcept
      : run_(other.run_), saved_(other.saved_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Holding() { Clear(); }

  void Add(size_t bytes);
  void Add(const Element& element) { Add(SizeOf(element)); }
  void Remove(const Element& element) { Release(SizeOf(element)); }
  void Clear() { Release(bytes_); }

 private:
  void Release(size_t bytes);

  Run* run_;
  Saved saved_;
  size_t bytes_ = 0;
};

// Holds any iterator's state, and times it. One that is empty or has ended yields nothing.
class Iterator {
 public:
  Iterator() = default;
  template <typename State>
    requires(!std::is_same_v<State, Iterator>)
  Iterator(State state) : state_(std::make_unique<Model<State>>(std::move(state))) {}

  bool Next(Element& out);

  // Its state, if that is a `State`.
  template <typename State>
  State* As() {
    auto* model = dynamic_cast<Model<State>*>(state_.get());
    return model == nullptr ? nullptr : &model->state;
  }

 private:
  friend class Archive;
  friend class Dataset;

  struct Concept {
    virtual ~Concept() = default;
    virtual bool Next(Element& out) = 0;
    virtual void Keep(Archive& archive) = 0;

    std::shared_ptr<const Dataset> dataset;  // Which the state may refer to.
    Context context{};
    std::optional<Holding> own_memory;
  };
  template <typename State>
  struct Model final : Concept {
    explicit Model(State given) : state(std::move(given)) {}
    bool Next(Element& out) override { return state.Next(out); }
    void Keep(Archive& archive) override { state.Keep(archive); }

    State state;
  };

  std::unique_ptr<Concept> state_;
};

// A dataset's elements by their numbers. For one thread at a time.
struct Table {
  int64_t size;
  std::function<Element(int64_t)> at;
};

}  // namespace warmstore::pipeline
