#include "tools/html/graph_pages.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "ir/formats/printer.h"
#include "ir/status.h"

namespace hilo::html {
namespace {

constexpr int kCharacterWidth = 7;
constexpr int kLineHeight = 14;
constexpr int kMargin = 6;
constexpr int kWidthStep = 4 * kCharacterWidth;  // Makes more graphs equal.
constexpr size_t kLongestLine = 40;
constexpr size_t kShortestCallLine = 20;

// The most boxes on a page, where a few inset instructions count as one box. Graphviz's time grows
// steeply with it. These limits were chosen by eye, and not measured.
constexpr int kMostBoxes = 64;
constexpr int kInsetInstructionsPerBox = 4;
constexpr int kMostInsetInstructions = 32;  // In one box, at all depths.
constexpr int kMostStubs = 6;               // For one instruction. The page lists all operands.

std::string Shortened(std::string text) {
  return text.size() <= kLongestLine ? text : text.substr(0, kLongestLine - 3) + "...";
}

// How much is drawn inside a box, or in all of a computation.
struct Content {
  int64_t instructions = 0;
  int depth = 0;  // Of insets.
};

// Constants, parameters and the like say little on their own, so they are drawn beside their first
// user, and not where they were written.
bool BelongsBesideUser(const Instruction& instruction) {
  return instruction.operands().empty() || instruction.is(Opcode::kGetTupleElement) ||
         instruction.is(Opcode::kBroadcast);
}

// The order of the text, except that what belongs beside its user comes just before the first one.
Instructions ReadingOrder(const Computation& computation) {
  Instructions order = computation.PostOrder();
  std::vector<std::pair<size_t, size_t>> place(computation.id_bound());
  for (size_t i = order.size(); i-- > 0;) {
    size_t first_user =
        order[i]->uses().empty() || !BelongsBesideUser(*order[i]) ? i : order.size();
    for (const Use& use : order[i]->uses()) {
      first_user = std::min(first_user, place[use.user->id()].first);
    }
    place[order[i]->id()] = {first_user, i};
  }
  std::ranges::sort(order, {}, [&](const Instruction* each) { return place[each->id()]; });
  return order;
}

class Paginator {
 public:
  // An inset's size is known only once it has been laid out, so each depth takes a round.
  absl::StatusOr<GraphPages> Run(const Module& module) && {
    std::map<int, std::vector<const Computation*>> rounds;
    for (const Computation* computation : module.PostOrder()) {
      Content content = {computation->instruction_count()};
      for (const Instruction* instruction : computation->PostOrder()) {
        const Content inside = Inside(*instruction);
        content.instructions += inside.instructions;
        content.depth = std::max(content.depth, inside.depth);
      }
      contents_[computation] = content;
      rounds[content.depth].push_back(computation);
    }
    for (const auto& [depth, computations] : rounds) {
      for (const Computation* computation : computations) AddPages(*computation);
      std::vector<const Graph*> fresh;
      for (size_t i = layout_.drawings.size(); i < layout_.graphs.size(); ++i) {
        fresh.push_back(&layout_.graphs[i]);
      }
      HILO_ASSIGN_OR_RETURN(const std::vector<Drawing> drawings, Draw(fresh));
      layout_.drawings.insert(layout_.drawings.end(), drawings.begin(), drawings.end());
    }
    return std::move(layout_);
  }

 private:
  // What is drawn inside the box. Reducers and comparators are never insets: there are many of
  // them, and their names say enough.
  Content Inside(const Instruction& instruction) const {
    if (!IsControlFlow(instruction.opcode()) && !instruction.is(Opcode::kFusion) &&
        !instruction.is(Opcode::kAsyncStart)) {
      return {};
    }
    Content inside;
    for (const Computation* callee : instruction.called_computations()) {
      inside.instructions += contents_.at(callee).instructions;
      inside.depth = std::max(inside.depth, contents_.at(callee).depth + 1);
    }
    return inside.instructions <= kMostInsetInstructions ? inside : Content();
  }

  void AddPages(const Computation& computation) {
    const Instructions order = ReadingOrder(computation);
    std::vector<GraphPage> pages;
    for (InstructionSpan rest = order; !rest.empty(); rest.remove_prefix(pages.back().own_count)) {
      size_t count = 0;
      for (int64_t boxes = 0; count < rest.size() && boxes < kMostBoxes; ++count) {
        boxes += 1 + Inside(*rest[count]).instructions / kInsetInstructionsPerBox;
      }
      // A few instructions more are better than a page of their own.
      pages.push_back(
          MakeGraphPage(rest.size() - count < kMostBoxes / 4 ? rest : rest.first(count)));
    }
    layout_.pages[&computation] = std::move(pages);
  }

  GraphPage MakeGraphPage(InstructionSpan own) {
    GraphPage page = {.own_count = static_cast<int>(own.size())};
    Graph graph;
    absl::flat_hash_map<const Instruction*, int> boxes;
    const auto add_box = [&](const Instruction* instruction, Size size) {
      boxes[instruction] = static_cast<int>(graph.boxes.size());
      graph.boxes.push_back(size);
      page.instructions.push_back(instruction);
    };
    for (const Instruction* instruction : own) add_box(instruction, PlaceInsets(*instruction));
    std::set<Graph::Edge> edges;
    for (const Instruction* user : own) {
      int stubs = 0;
      for (InstructionSpan sources : {user->operands(), user->control_predecessors()}) {
        for (const Instruction* source : sources) {
          if (!boxes.contains(source)) {
            if (++stubs > kMostStubs) continue;
            add_box(source, TextSize(source->name().size(), 1));
          }
          edges.insert({boxes[source], boxes[user]});
        }
      }
    }
    graph.edges.assign(edges.begin(), edges.end());
    const auto [known, is_new] = graph_indices_.emplace(graph, layout_.graphs.size());
    if (is_new) layout_.graphs.push_back(std::move(graph));
    page.graph = known->second;
    return page;
  }

  static Size TextSize(size_t characters, int lines) {
    const int width =
        static_cast<int>(std::min(characters, kLongestLine)) * kCharacterWidth + 2 * kMargin;
    return {(width + kWidthStep - 1) / kWidthStep * kWidthStep, lines * kLineHeight + kMargin};
  }

  // Returns the size of the box. Insets stand side by side under its text.
  Size PlaceInsets(const Instruction& instruction) {
    const bool calls = !instruction.called_computations().empty();
    const Size text = TextSize(std::max({instruction.name().size(), BoxSummary(instruction).size(),
                                         calls ? kShortestCallLine : 0}),
                               calls ? 3 : 2);
    if (Inside(instruction).depth == 0) return text;
    Size size = {2 * kMargin, text.height};
    std::vector<int> corners;
    for (const Computation* callee : instruction.called_computations()) {
      const Size inset = layout_.drawings[layout_.pages.at(callee).front().graph].size;
      corners.insert(corners.end(), {size.width, text.height + kMargin});
      size.width += inset.width + 3 * kMargin;
      size.height = std::max(size.height, text.height + inset.height + 3 * kMargin);
    }
    size.width -= kMargin;
    for (size_t x = 0; x < corners.size(); x += 2) {
      corners[x] += std::max(0, text.width - size.width) / 2;
    }
    layout_.insets[&instruction] = std::move(corners);
    return {std::max(size.width, text.width), size.height};
  }

  GraphPages layout_;
  absl::flat_hash_map<const Computation*, Content> contents_;
  std::map<Graph, int> graph_indices_;
};

// What tells two instructions of one opcode apart at a glance.
std::string Detail(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kParameter: return StrCat(' ', instruction.parameter_number());
    case Opcode::kGetTupleElement: return StrCat(' ', instruction.tuple_index());
    case Opcode::kCustomCall: return StrCat(' ', instruction.Get(attr::kCustomCallTarget));
    case Opcode::kCompare: return StrCat(' ', instruction.Get(attr::kDirection));
    default: return "";
  }
}

}  // namespace

absl::StatusOr<GraphPages> LayOutGraphPages(const Module& module) {
  return Paginator().Run(module);
}

std::string BoxSummary(const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  if (instruction.is(Opcode::kConstant) && shape.is_scalar()) {
    return Shortened(StrCat("constant ", Print(instruction.literal())));
  }
  return Shortened(StrCat(
      instruction.opcode(), Detail(instruction), ' ',
      shape.is_tuple() ? StrCat('(', shape.elements().size(), "-tuple)") : shape.ToString()));
}

}  // namespace hilo::html
