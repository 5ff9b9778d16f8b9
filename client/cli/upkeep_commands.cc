// rewind, restore, retain, pin, unpin, gc and repair.

#include <fmt/ranges.h>

#include "client/cli/commands.h"
#include "client/cli/json_output.h"
#include "client/cli/terminal.h"
#include "client/cpp/client.h"

namespace warmstore {
namespace {

std::string Describe(const v1::Retention& rule) {
  std::vector<std::string> parts;
  if (rule.keep_last() > 0) parts.push_back(fmt::format("the last {}", rule.keep_last()));
  if (rule.keep_every() > 0) parts.push_back(fmt::format("multiples of {}", rule.keep_every()));
  if (rule.keep_best() > 0) {
    parts.push_back(fmt::format("the {} with the {} {}", rule.keep_best(),
                                rule.higher_is_better() ? "highest" : "lowest",
                                Quoted(rule.metric())));
  }
  return parts.empty() ? "every version" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

absl::Status MoveCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const auto moved, is_rewind ? client.Rewind(ref) : client.Restore(ref));
  std::vector<std::string> refs;
  for (const v1::VersionInfo& version : moved) refs.push_back(RefOf(version));
  if (invocation.json) {
    PrintJson({{"moved_to", refs}});
  } else {
    fmt::print("moved {} versions{}{}\n", refs.size(), refs.empty() ? "" : " to ",
               fmt::join(refs, ", "));
  }
  return absl::OkStatus();
}

absl::Status RetainCommand::Run(const Invocation& invocation) const {
  v1::RetainRequest request;
  request.set_ref(ref);
  if (pinned) request.set_pinned(*pinned);
  if (off || keep_last > 0 || keep_every > 0 || keep_best > 0) {
    v1::Retention& rule = *request.mutable_retention();
    rule.set_keep_last(keep_last);
    rule.set_keep_every(keep_every);
    rule.set_keep_best(keep_best);
    rule.set_metric(metric);
    rule.set_higher_is_better(higher_is_better);
  }
  WS_ASSIGN_OR_RETURN(const Client client,
                      invocation.Connect(/*may_create_store=*/request.has_retention()));
  WS_ASSIGN_OR_RETURN(const v1::RetainResponse now, client.Retain(request));
  const v1::Retention& rule = now.retention();
  if (invocation.json) {
    PrintJson({{"keep_last", rule.keep_last()},
               {"keep_every", rule.keep_every()},
               {"keep_best", rule.keep_best()},
               {"metric", rule.metric()},
               {"higher_is_better", rule.higher_is_better()},
               {"pinned_steps", now.pinned_steps()}});
    return absl::OkStatus();
  }
  fmt::print("keeps {}\n", Describe(rule));
  if (!now.pinned_steps().empty())
    fmt::print("pinned steps: {}\n", fmt::join(now.pinned_steps(), ", "));
  return absl::OkStatus();
}

absl::Status HealthCommand::Run(const Invocation& invocation) const {
  if (!invocation.store.empty() &&
      !Rendezvous(invocation.store).FindServer().value_or(std::nullopt)) {
    return Unavailable("no server has {} open", Quoted(invocation.store));
  }
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  // One that is at its limit of calls has taken the token too.
  if (absl::Status status = client.List("health").status(); !absl::IsResourceExhausted(status))
    WS_RETURN_IF_ERROR(status);
  invocation.json ? PrintJson({{"serving", true}}) : fmt::print("serving\n");
  return absl::OkStatus();
}

absl::Status CollectCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const v1::CollectResponse done, client.Collect());
  if (invocation.json) {
    PrintJson({{"freed_bytes", done.freed_bytes()}});
  } else {
    fmt::print("freed {}\n", FormatBytes(done.freed_bytes()));
  }
  return absl::OkStatus();
}

absl::Status RepairCommand::Run(const Invocation& invocation) const {
  WS_ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  WS_ASSIGN_OR_RETURN(const v1::RepairResponse done, client.Repair());
  Json actions = Json::array();
  for (const v1::RepairResponse::Action& action : done.actions()) {
    actions.push_back({{"ref", action.ref()}, {"message", action.message()}});
    if (!invocation.json) fmt::print("{}: {}\n", action.ref(), action.message());
  }
  if (invocation.json) {
    PrintJson({{"actions", actions}});
  } else if (actions.empty()) {
    fmt::print("nothing is damaged\n");
  }
  return absl::OkStatus();
}

}  // namespace warmstore
