#include "tools/html/page.h"

#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "nlohmann/json.hpp"
#include "tools/html/assets.h"
#include "tools/html/graph_pages.h"

namespace hilo::html {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestText = 2000;  // Of an instruction. A wide tuple's shape can be megabytes.
constexpr size_t kDeepestStack = 32;

// The class in page.css that colours an instruction's box.
std::string_view Kind(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  if (IsAsyncStart(opcode) || IsAsyncDone(opcode) || opcode == Opcode::kAsyncUpdate) return "async";
  if (IsCollective(opcode)) return "collective";
  if (IsControlFlow(opcode)) return "flow";
  if (IsElementwise(opcode)) return "math";
  switch (opcode) {
    case Opcode::kParameter: return "input";
    case Opcode::kFusion: return "fusion";
    case Opcode::kConvolution:
    case Opcode::kCustomCall:
    case Opcode::kDot: return "heavy";
    default: return CallsKernelComputations(opcode) ? "heavy" : "plain";
  }
}

// Numbers equal values alike, so that the page holds each once.
template <typename T>
class Table {
 public:
  size_t Add(const T& value) {
    const auto [entry, is_new] = indices_.emplace(value, indices_.size());
    if (is_new) values_.push_back(value);
    return entry->second;
  }
  const std::vector<T>& values() const { return values_; }

 private:
  std::map<T, size_t> indices_;
  std::vector<T> values_;
};

// Writes what the top of page.js describes.
class DataWriter {
 public:
  DataWriter(const Module& module, const GraphPages& layout) : module_(module), layout_(layout) {}

  Json Write() {
    Json computations = Json::array();
    for (const Computation* computation : module_.PostOrder()) {
      computation_numbers_[computation] = computations.size();
      computations.push_back(Write(*computation));
    }
    Json drawings = Json::array();
    for (size_t i = 0; i < layout_.graphs.size(); ++i) {
      drawings.push_back(Write(layout_.graphs[i], layout_.drawings[i]));
    }
    return {{"name", module_.name()},
            {"entry", computation_numbers_.at(module_.entry())},
            {"computations", std::move(computations)},
            {"drawings", std::move(drawings)},
            {"strings", strings_.values()},
            {"stacks", stacks_.values()}};
  }

 private:
  Json Write(const Computation& computation) {
    const Instructions order = computation.PostOrder();
    numbers_.resize(computation.id_bound());
    for (size_t i = 0; i < order.size(); ++i) numbers_[order[i]->id()] = i;
    Json instructions = Json::array();
    for (const Instruction* instruction : order) instructions.push_back(Write(*instruction));
    Json pages = Json::array();
    for (const GraphPage& page : layout_.pages.at(&computation)) {
      pages.push_back(Json::array({page.graph, page.own_count, Numbers(page.instructions)}));
    }
    return {{"name", computation.name()},
            {"root", numbers_[computation.root()->id()]},
            {"instructions", std::move(instructions)},
            {"pages", std::move(pages)}};
  }

  Json Write(const Instruction& instruction) {
    std::string text = Print(instruction, {.metadata = false, .large_constants = false});
    if (text.size() > kLongestText) text = text.substr(0, kLongestText) + "...";
    std::vector<size_t> callees;
    for (const Computation* callee : instruction.called_computations()) {
      callees.push_back(computation_numbers_.at(callee));
    }
    const auto insets = layout_.insets.find(&instruction);
    const std::shared_ptr<const Metadata>& metadata = instruction.metadata();
    return Json::array({instruction.name(), strings_.Add(BoxSummary(instruction)),
                        strings_.Add(std::string(Kind(instruction))), std::move(text),
                        strings_.Add(metadata ? metadata->op_name : ""), Stack(instruction),
                        Numbers(instruction.operands()),
                        Numbers(instruction.control_predecessors()), callees,
                        insets == layout_.insets.end() ? std::vector<int>() : insets->second});
  }

  static Json Write(const Graph& graph, const Drawing& drawing) {
    Json boxes = Json::array();
    for (size_t i = 0; i < graph.boxes.size(); ++i) {
      const auto [width, height] = graph.boxes[i];
      boxes.push_back(std::vector<int>{drawing.centers[2 * i] - width / 2,
                                       drawing.centers[2 * i + 1] - height / 2, width, height});
    }
    Json edges = Json::array();
    for (size_t i = 0; i < graph.edges.size(); ++i) {
      edges.push_back(Json::array({graph.edges[i].from, graph.edges[i].to, drawing.curves[i]}));
    }
    return Json::array(
        {drawing.size.width, drawing.size.height, std::move(boxes), std::move(edges)});
  }

  size_t Stack(const Instruction& instruction) {
    const StackFrameIndex& index = module_.header().stack_frames;
    std::vector<SourceLocation> stack;
    if (instruction.metadata()) stack = CallStack(*instruction.metadata(), index);
    if (stack.empty()) stack = CallStack(*instruction.origins().front(), index);
    stack.resize(std::min(stack.size(), kDeepestStack));
    std::vector<size_t> lines;
    for (const SourceLocation& location : stack) {
      lines.push_back(strings_.Add(
          StrCat(location, location.function.empty() ? "" : " in ", location.function)));
    }
    return stacks_.Add(lines);
  }

  template <typename Range>
  std::vector<size_t> Numbers(const Range& instructions) const {
    std::vector<size_t> numbers;
    for (const Instruction* each : instructions) numbers.push_back(numbers_[each->id()]);
    return numbers;
  }

  const Module& module_;
  const GraphPages& layout_;
  absl::flat_hash_map<const Computation*, size_t> computation_numbers_;
  std::vector<size_t> numbers_;  // By id, in the computation at hand.
  Table<std::string> strings_;
  Table<std::vector<size_t>> stacks_;
};

}  // namespace

absl::StatusOr<std::string> MakePage(const Module& module) {
  HILO_ASSIGN_OR_RETURN(const GraphPages layout, LayOutGraphPages(module));
  const std::string json =
      DataWriter(module, layout)
          .Write()
          .dump(
              /*indent=*/-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  // With no '<' in it, nothing in the data can end its script element.
  const std::string data = absl::StrReplaceAll(json, {{"<", "\\u003c"}});
  return absl::StrReplaceAll(kMarkup,
                             {{"/*STYLE*/", kStyle}, {"/*SCRIPT*/", kScript}, {"/*DATA*/", data}});
}

}  // namespace hilo::html
