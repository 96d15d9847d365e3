#include "ir/formats/text/shape_text.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ir/formats/limits.h"
#include "ir/formats/near_name.h"
#include "ir/status.h"

namespace hilo {
namespace {

ElementType ReadElementType(Scanner& in) {
  const size_t start = in.Mark();
  const std::string_view word = in.Word("a shape");
  const std::optional<ElementType> type = ParseElementType(word);
  if (type && type != ElementType::kTuple && type != ElementType::kBuffer) return *type;
  std::vector<std::string_view> names = {"token"};
  for (ElementType known : AllArrayTypes()) names.push_back(Name(known));
  in.Fail(start, "unknown element type ", Quoted(word), DidYouMean(word, names));
  return ElementType::kPred;
}

int64_t ReadParenthesized(Scanner& in) {
  in.Expect('(');
  const int64_t value = in.Integer();
  in.Expect(')');
  return value;
}

// The annotations that Layout holds as text, in the order in which they must come.
struct RareAnnotation {
  std::string_view mark;
  std::string_view characters;  // That may be between its parentheses. P holds a shape.
};
constexpr RareAnnotation kRareAnnotations[] = {
    {"D", "DCSH+~, "}, {"#", "su0123456789"}, {"*", "su0123456789"}, {"SC", "-0123456789:, "},
    {"P", ""},         {"M", "-0123456789"}};

// Reads the next annotation if it is among `rest`. Since their order is fixed, `rest` then keeps
// only those that may come after it.
bool ReadRareAnnotation(Scanner& in, std::span<const RareAnnotation>& rest, std::string& out) {
  const auto found =
      std::ranges::find_if(rest, [&](const RareAnnotation& each) { return in.Accept(each.mark); });
  if (found == rest.end()) return false;
  rest = {found + 1, rest.end()};
  out += found->mark;
  do {
    const size_t start = in.Mark();
    const std::string_view value = in.Balanced('(', ')');
    if (!found->characters.empty() &&
        value.find_first_not_of(found->characters, 1) + 1 != value.size()) {
      in.Fail(start, Quoted(value), " is no value of a layout's ", found->mark);
    }
    out += value;
  } while (found->mark == "SC" && in.Peek() == '(');
  return true;
}

// One of the others, such as `T(8,128)(2,1)`.
void ReadAnnotation(Scanner& in, Layout& layout) {
  if (in.Accept('T')) {
    do {
      Int64s& tile = layout.tiles.emplace_back();
      in.List('(', ')',
              [&] { tile.push_back(in.Accept('*') ? kCombinedTileDimension : in.Integer()); });
    } while (in.Peek() == '(');
  } else if (in.Accept('E')) {
    layout.element_size_in_bits = ReadParenthesized(in);
  } else if (in.Accept('S')) {
    layout.memory_space = ReadParenthesized(in);
  } else if (in.Accept('L')) {
    layout.tail_padding_alignment = ReadParenthesized(in);
  } else {
    in.FailExpecting("'}' or a part of a layout, such as T(8,128), E(4) or S(1)");
  }
}

// XLA reads annotations in one order only: D T L # * E S SC P M. Those that Layout holds as text
// fall in three runs of it.
void AppendAnnotations(std::string& out, const Layout& layout) {
  const std::string_view other = layout.other;
  const size_t middle = other.starts_with('D') ? other.find(')') + 1 : 0;
  const size_t last = std::min(other.find_first_of("SPM", middle), other.size());
  out += other.substr(0, middle);
  if (!layout.tiles.empty()) out += 'T';
  for (const Int64s& tile : layout.tiles) {
    out += '(';
    for (size_t i = 0; i < tile.size(); ++i) {
      StrAppend(out, i ? "," : "", tile[i] == kCombinedTileDimension ? "*" : StrCat(tile[i]));
    }
    out += ')';
  }
  if (layout.tail_padding_alignment != 1) StrAppend(out, "L(", layout.tail_padding_alignment, ")");
  out += other.substr(middle, last - middle);
  if (layout.element_size_in_bits != 0) StrAppend(out, "E(", layout.element_size_in_bits, ")");
  if (layout.memory_space != 0) StrAppend(out, "S(", layout.memory_space, ")");
  out += other.substr(last);
}

void AppendLayout(std::string& out, const Layout& layout) {
  const size_t start = out.size();
  AppendIntegers(out, layout.minor_to_major, '{', ':');
  const size_t colon = out.size();
  AppendAnnotations(out, layout);
  if (out.size() > colon) {
    out += '}';
  } else if (layout.minor_to_major.empty()) {
    out.resize(start);
  } else {
    out.back() = '}';
  }
}

}  // namespace

bool ShapeReader::IsNext() {
  if (in_.Peek() == '(') return true;
  const std::string_view word = in_.PeekWord();
  const std::string_view after = in_.rest().substr(word.size());
  return !word.empty() && (after.starts_with('[') || (word == "b" && after.starts_with('(')) ||
                           (after.starts_with(" [") && ParseElementType(word)));
}

Shape ShapeReader::Read() { return Read(0); }

Shape ShapeReader::Read(int depth) {
  const size_t start = in_.Mark();
  // Skipping over a tuple at each level of it would multiply the work by the depth.
  if (!IsNext() || (depth > 0 && (in_.Peek() == '(' || in_.rest().starts_with("b(")))) {
    return ReadUncached(depth);
  }
  SkipShape();
  const absl::string_view spelling = ToAbsl(in_.Since(start));
  if (const auto found = known_.find(spelling); found != known_.end()) return found->second;
  in_.Seek(start);
  Shape shape = ReadUncached(depth);
  if (in_.ok()) known_.emplace(spelling, shape);
  return shape;
}

void ShapeReader::SkipShape() {
  if (in_.Peek() != '(') in_.Word("a shape");
  if (in_.Peek() == '(') {
    in_.Balanced('(', ')');
    return;
  }
  in_.Balanced('[', ']');
  if (LayoutIsNext()) in_.Balanced('{', '}');
}

// A brace after a shape may also open a computation, which starts with neither digit nor colon.
bool ShapeReader::LayoutIsNext() {
  const size_t start = in_.offset();
  const bool is_layout = in_.rest().starts_with("{}") ||
                         (in_.Accept('{') && (IsDigit(in_.Peek()) || in_.Peek() == ':'));
  in_.Seek(start);
  return is_layout;
}

Shape ShapeReader::ReadUncached(int depth) {
  if (in_.Peek() != '(' && !in_.rest().starts_with("b(")) {
    const Shape array = ReadDimensions();
    return LayoutIsNext() ? ReadLayoutOf(array) : array;
  }
  const size_t start = in_.Mark();
  if (depth >= kDeepestNesting) {
    in_.Fail(start, "this shape is nested more than ", kDeepestNesting, " deep");
    return Shape();
  }
  const bool is_buffer = in_.Accept('b');
  std::vector<Shape> elements;
  in_.List('(', ')', [&] { elements.push_back(Read(depth + 1)); });
  if (!is_buffer) return Shape::Tuple(std::move(elements));
  if (elements.size() == 1 && elements[0].is_array()) return Shape::Buffer(elements[0]);
  in_.Fail(start, "a buffer shape holds one array, as in b(f32[4])");
  return Shape();
}

Shape ShapeReader::ReadBeforeValues() {
  const Shape array = ReadDimensions();
  if (!LayoutIsNext()) return array;
  const size_t start = in_.offset();
  in_.Balanced('{', '}');
  const bool values_follow = array.rank() == 0 || in_.Peek() == '{';
  in_.Seek(start);
  return values_follow ? ReadLayoutOf(array) : array;
}

Shape ShapeReader::ReadDimensions() {
  const size_t start = in_.Mark();
  const ElementType type = ReadElementType(in_);
  Int64s dimensions;
  std::vector<bool> dynamic;
  in_.List('[', ']', [&] {
    const bool unbounded = in_.Accept('?');
    dynamic.push_back(unbounded || in_.Accept("<="));
    dimensions.push_back(unbounded ? Shape::kUnbounded : in_.Integer());
  });
  if (const absl::Status status = CheckDimensions(type, dimensions); !status.ok()) {
    in_.Fail(start, status.message());
  }
  if (!in_.ok()) return Shape::Scalar(type);
  const Shape array(type, dimensions);
  return std::ranges::count(dynamic, true) ? array.WithDynamicDimensions(dynamic) : array;
}

Shape ShapeReader::ReadLayoutOf(const Shape& array) {
  const size_t start = in_.Mark();
  Layout layout;
  in_.Expect('{');
  if (IsDigit(in_.Peek())) {
    do {
      layout.minor_to_major.push_back(in_.Integer());
    } while (in_.Accept(','));
  }
  if (in_.Accept(':')) {
    std::span<const RareAnnotation> rare = kRareAnnotations;
    while (in_.ok() && in_.Peek() != '}') {
      if (!ReadRareAnnotation(in_, rare, layout.other)) ReadAnnotation(in_, layout);
    }
  }
  in_.Expect('}');
  if (const absl::Status status = CheckLayout(array, layout); !status.ok()) {
    in_.Fail(start, status.message());
  }
  return in_.ok() && layout != Layout() ? array.WithLayout(std::move(layout)) : array;
}

absl::Status CheckDimensions(ElementType type, Int64Span dimensions) {
  if (!IsArrayType(type) && !dimensions.empty()) {
    return InvalidArgument("the type ", type, " takes no dimensions");
  }
  if (dimensions.size() > kMostDimensions) {
    return InvalidArgument("the rank ", dimensions.size(), " is above the limit of ",
                           kMostDimensions);
  }
  // An empty dimension counts as 1, so that no partial product of an empty array overflows.
  int64_t bytes = ByteWidth(type);
  for (int64_t size : dimensions) {
    if (size == Shape::kUnbounded) continue;
    if (size < 0) return InvalidArgument("the dimension ", size, " is negative");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) ||
        bytes > kMostArrayBytes) {
      return InvalidArgument(Shape(type, dimensions), " is too large: the limit for an array is ",
                             kMostArrayBytes >> 50, " PiB");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLayout(const Shape& array, const Layout& layout) {
  if (layout.minor_to_major.size() != array.rank() ||
      !std::ranges::is_permutation(layout.minor_to_major, Sequence(array.rank()))) {
    return InvalidArgument("the layout of ", array, " must list each of its ", array.rank(),
                           " dimensions once, counting from 0");
  }
  for (const Int64s& tile : layout.tiles) {
    const auto is_bad = [](int64_t size) { return size < 0 && size != kCombinedTileDimension; };
    if (tile.empty() || std::ranges::any_of(tile, is_bad)) {
      return InvalidArgument("the layout of ", array, " has an empty or negative tile");
    }
  }
  if (layout.element_size_in_bits < 0 || layout.tail_padding_alignment < 1) {
    return InvalidArgument("the layout of ", array, " has an impossible element size or alignment");
  }
  return absl::OkStatus();
}

void AppendShape(std::string& out, const Shape& shape, bool layouts) {
  if (shape.is_tuple() || shape.type() == ElementType::kBuffer) {
    out += shape.is_tuple() ? "(" : "b(";
    for (size_t i = 0; i < shape.elements().size(); ++i) {
      AppendSeparator(out, i);
      AppendShape(out, shape.element(i), layouts);
    }
    out += ')';
    return;
  }
  out += Name(shape.type());
  out += '[';
  for (int64_t i = 0; i < shape.rank(); ++i) {
    if (i > 0) out += ',';
    if (shape.dimension(i) == Shape::kUnbounded) {
      out += '?';
      continue;
    }
    if (shape.is_dynamic_dimension(i)) out += "<=";
    AppendInteger(out, shape.dimension(i));
  }
  out += ']';
  if (layouts && shape.layout()) AppendLayout(out, *shape.layout());
}

void AppendSeparator(std::string& out, int64_t index) {
  if (index == 0) return;
  out += ", ";
  if (index % 5 == 0) StrAppend(out, "/*index=", index, "*/");
}

}  // namespace hilo
