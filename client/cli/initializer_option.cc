#include "client/cli/initializer_option.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<v1::Initializer> ParseInitializer(const std::string& text, uint64_t seed) {
  absl::Status bad =
      InvalidArgument("{} is not an initializer; use {}", Quoted(text), kInitializerSyntax);
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  std::vector<double> numbers(parts.size() - 1);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (!absl::SimpleAtod(parts[i + 1], &numbers[i])) return bad;
  }
  const std::string kind = absl::StrReplaceAll(parts[0], {{"-", "_"}});
  v1::Initializer initializer;
  initializer.set_seed(seed);
  if (kind == "zeros" && numbers.empty()) {
    initializer.set_constant(0);
  } else if (kind == "constant" && numbers.size() == 1) {
    initializer.set_constant(numbers[0]);
  } else if ((kind == "normal" || kind == "truncated_normal") && numbers.size() <= 2) {
    v1::Initializer::Normal& normal =
        *(kind == "normal" ? initializer.mutable_normal() : initializer.mutable_truncated_normal());
    normal.set_stddev(numbers.empty() ? 0.02 : numbers[0]);
    normal.set_mean(numbers.size() == 2 ? numbers[1] : 0);
  } else if (kind == "uniform" && (numbers.empty() || numbers.size() == 2)) {
    initializer.mutable_uniform()->set_minval(numbers.empty() ? -0.05 : numbers[0]);
    initializer.mutable_uniform()->set_maxval(numbers.empty() ? 0.05 : numbers[1]);
  } else {
    return bad;
  }
  return initializer;
}

absl::StatusOr<v1::OnDuplicate> ParseOnDuplicate(const std::string& text) {
  v1::OnDuplicate rule{};
  if (v1::OnDuplicate_Parse("ON_DUPLICATE_" + absl::AsciiStrToUpper(text), &rule)) return rule;
  return InvalidArgument("on_duplicate is {}, not error, first or last", Quoted(text));
}

}  // namespace warmstore
