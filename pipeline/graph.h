// warmstore.v1.Function, read without libprotobuf.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace warmstore::pipeline {

struct Attribute {
  std::vector<int64_t> ints;
  std::vector<double> reals;
  std::vector<std::string> texts;
};

struct Graph;

struct Node {
  std::string op;
  std::vector<uint32_t> inputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::vector<Graph> functions;
};

struct Graph {
  static Graph Parse(std::string_view message, int depth = 0);

  uint64_t num_arguments = 0;
  std::vector<uint32_t> captures;
  std::vector<Node> nodes;
  std::vector<uint32_t> results;
};

}  // namespace warmstore::pipeline
