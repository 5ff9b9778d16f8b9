#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "client/cli/warm_start_report.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr const char* kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --kept: #2f74c0; --new: #e08214; --dropped: #8a8f98; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; } h2 { font-size: 1.15rem; margin-top: 2rem; }
.kept { --c: var(--kept); } .new { --c: var(--new); } .dropped { --c: var(--dropped); }
.bar { display: flex; height: 1.5rem; gap: 2px; } .bar div { background: var(--c); }
.key::before { content: ""; display: inline-block; width: .7em; height: .7em; margin-right: .4em;
  background: var(--c); }
.key { white-space: nowrap; margin-right: .8em; }
code { background: #8882; border-radius: 3px; padding: 0 .3em; white-space: pre-wrap;
  display: inline-block; unicode-bidi: isolate; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; }
th, td { text-align: left; padding: .25rem .9rem .25rem 0; border-bottom: 1px solid #8884; }
td + td { white-space: nowrap; } th { font-size: .75rem; }
figure { display: inline-block; width: 30rem; max-width: 100%; margin: 0 2rem 1.5rem 0; }
figcaption { overflow-wrap: anywhere; margin-bottom: .6rem; } rect { fill: var(--c); opacity: .65; }
svg text { fill: currentColor; font-size: 12px; }
</style>
)";

std::string Text(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Overlap(const v1::VocabularyReport& vocabulary) {
  struct Part {
    const char* name;
    int64_t count;
    const google::protobuf::RepeatedPtrField<std::string>& samples;
  };
  const std::array<Part, 3> parts = {
      {{"dropped", vocabulary.num_dropped(), vocabulary.dropped_tokens()},
       {"kept", vocabulary.num_kept(), vocabulary.kept_tokens()},
       {"new", vocabulary.new_size() - vocabulary.num_kept(), vocabulary.new_tokens()}}};
  std::string bar;
  std::string samples;
  for (const Part& part : parts) {
    bar += fmt::format(R"(<div class="{}" style="flex: {}"></div>)", part.name, part.count);
    samples += fmt::format(
        R"(<p><b class="key {0}">{1} {0} ({2:.0f}% of the {3})</b>)", part.name, part.count,
        100.0 * static_cast<double>(part.count) /
            static_cast<double>(std::max<int64_t>(
                1, &part == parts.data() ? vocabulary.old_size() : vocabulary.new_size())),
        &part == parts.data() ? "old" : "new");
    for (const std::string& token : part.samples)
      samples += " <code>" + Text(Escaped(token)) + "</code>";
    samples += "</p>\n";
  }
  return fmt::format(
      "<h2>Vocabulary <code>{}</code>: {} to {} tokens</h2>\n<div class=\"bar\">{}</div>\n{}",
      Text(Escaped(vocabulary.name())), vocabulary.old_size(), vocabulary.new_size(), bar, samples);
}

std::string Table(const v1::WarmStartResponse& report) {
  std::string html = "<h2>Tensors</h2>\n<div class=\"scroll\"><table>\n";
  const char* tag = "th";
  for (const std::vector<std::string>& row : TensorTable(report)) {
    html += "<tr>";
    for (const std::string& cell : row) html += fmt::format("<{0}>{1}</{0}>", tag, Text(cell));
    html += "</tr>\n";
    tag = "td";
  }
  return html + "</table></div>\n";
}

// Each series is scaled to its own tallest bar, as one may be a spike.
std::string Histogram(const v1::TensorReport& tensor) {
  constexpr int kBins = 48;
  constexpr int kBarWidth = 10;
  constexpr double kHeight = 110;
  std::array<std::vector<float>, 2> series;
  const auto is_finite = [](float norm) { return std::isfinite(norm); };
  std::ranges::copy_if(tensor.kept_norms(), std::back_inserter(series[0]), is_finite);
  std::ranges::copy_if(tensor.new_norms(), std::back_inserter(series[1]), is_finite);
  float largest = 0;
  for (std::vector<float>& norms : series) {
    std::ranges::sort(norms);
    if (!norms.empty()) largest = std::max(largest, norms.back());
  }
  if (largest == 0) return "";

  std::string bars;
  std::string keys;
  for (const auto& [name, norms] : {std::pair("kept", &series[0]), std::pair("new", &series[1])}) {
    if (norms->empty()) continue;
    std::array<int, kBins> counts = {};
    for (const float norm : *norms)
      ++counts[std::min(kBins - 1, static_cast<int>(norm / largest * kBins))];
    for (int bin = 0; bin < kBins; ++bin) {
      if (counts[bin] == 0) continue;
      const double height = std::max(1.0, kHeight * counts[bin] / std::ranges::max(counts));
      bars += fmt::format(R"(<rect class="{}" x="{}" y="{:.1f}" width="{}" height="{:.1f}"/>)",
                          name, bin * kBarWidth, kHeight - height, kBarWidth - 1, height);
    }
    keys += fmt::format(R"(<span class="key {0}">{0}, median {1:.3g}</span>)", name,
                        (*norms)[norms->size() / 2]);
  }
  return fmt::format(
      R"(<figure><figcaption><code>{}</code><br>{}</figcaption>
<svg viewBox="0 0 480 130" role="img" aria-label="Histogram of row norms">{}
<path d="M0 110.5H480" stroke="gray"/><text y="126">0</text>
<text x="240" y="126" text-anchor="middle">L2 norm of a row</text>
<text x="480" y="126" text-anchor="end">{:.3g}</text></svg></figure>
)",
      Text(Escaped(tensor.name())), keys, bars, largest);
}

}  // namespace

std::string ToHtml(const v1::WarmStartResponse& report, const std::string& title) {
  std::string html =
      kHead + fmt::format("<title>{0}</title>\n<h1>{0}</h1>\n", Text(Escaped(title)));
  for (const std::string& note : report.notes()) html += "<p><b>Note:</b> " + Text(note) + "</p>\n";
  for (const v1::VocabularyReport& vocabulary : report.vocabularies()) html += Overlap(vocabulary);
  html += Table(report);
  if (!report.changed_settings().empty()) html += "<h2>Settings</h2>\n";
  for (const std::string& change : report.changed_settings())
    html += "<code>" + Text(change) + "</code><br>\n";
  html +=
      "<h2>Row norms</h2>\n<p>Of up to 2,000 rows of each kind, each kind scaled to its own "
      "peak.</p>\n";
  for (const v1::TensorReport& tensor : report.tensors()) html += Histogram(tensor);
  return html + "</html>\n";
}

}  // namespace warmstore
