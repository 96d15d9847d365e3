#include "codegen/gpu/shared_tile.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <map>
#include <set>

#include "ir/status.h"

namespace hilo {
namespace {

constexpr int kBankBytes = 4;
constexpr int kLineBytes = 128;  // One word of each bank.
constexpr int kWidestAccess = 16;
constexpr Type kByte = Type::Unsigned(8);
constexpr Type kOffset = Type::Signed(32);

int Log2(int power_of_two) { return std::countr_zero(static_cast<unsigned>(power_of_two)); }

// Sums weights[i] over the bits i that are set in the thread's number. Bits whose weights double
// from one to the next are moved together.
Value SumOverThreadBits(KernelBuilder& b, absl::Span<const int> weights) {
  const Value thread = Convert(ThreadId(b), kOffset);
  Value sum = b.Integer(kOffset, 0);
  for (size_t first = 0, end = 0; first < weights.size(); first = end) {
    for (end = first + 1; end < weights.size() && weights[end] == 2 * weights[end - 1];) ++end;
    sum = sum + ((thread >> first) & ((1 << (end - first)) - 1)) * weights[first];
  }
  return sum;
}

// An element, as one of the `lanes` that a register holds.
struct PartOfRegister {
  Value whole;
  int lanes = 1;
  int lane = 0;
};

// Packs the elements of one register, unless they make a register already.
Value Repack(absl::Span<const PartOfRegister> parts) {
  bool is_whole = parts[0].lanes == std::ssize(parts);
  Values elements;
  for (const auto& [whole, lanes, lane] : parts) {
    is_whole &= whole.IsSameAs(parts[0].whole) && lane == std::ssize(elements);
    const Type type = Type::Unsigned(whole.type().bits / lanes).WithLanes(lanes);
    elements.push_back(ExtractLane(Reinterpret(whole, type), lane));
  }
  return is_whole ? parts[0].whole : Pack(elements)[0];
}

// How many of `vectors` are an XOR of earlier ones.
int CountDependent(absl::Span<const int> vectors) {
  std::vector<int> basis;
  for (int vector : vectors) {
    for (const int known : basis) vector = std::min(vector, vector ^ known);
    if (vector != 0) basis.push_back(vector);
  }
  return static_cast<int>(vectors.size() - basis.size());
}

}  // namespace

ThreadOffset OffsetOfThread(KernelBuilder& b, const FragmentLayout& layout) {
  std::vector<int> rows;
  std::vector<int> columns;
  for (const MatrixOffset offset : layout.thread_bits) {
    rows.push_back(offset.row);
    columns.push_back(offset.column);
  }
  return {SumOverThreadBits(b, rows), SumOverThreadBits(b, columns)};
}

Values Pack(ValueSpan elements) {
  const int bits = elements[0].type().bits;
  const int in_register = std::max(32 / bits, 1);
  const Type raw = Type::Unsigned(bits);
  Values registers;
  // As vectors, in which the back ends recognize the instructions that convert two values at once.
  for (size_t first = 0; first < elements.size(); first += in_register) {
    Value vector = elements[0].builder().Integer(raw.WithLanes(in_register), 0);
    for (int i = 0; i < in_register; ++i) {
      vector = InsertLane(vector, i, Bitcast(elements[first + i], raw));
    }
    registers.push_back(Reinterpret(vector, Type::Unsigned(bits * in_register)));
  }
  return registers;
}

FragmentLayout RowMajorLayout(int rows, int columns, int run, int threads) {
  FragmentLayout layout;
  for (int place = 1; place < rows * columns; place *= 2) {
    const bool is_of_thread = place >= run && place < run * threads;
    (is_of_thread ? layout.thread_bits : layout.element_bits)
        .push_back({place / columns, place % columns});
  }
  layout.thread_bits.resize(Log2(threads));
  return layout;
}

SharedTile::SharedTile(KernelBuilder& b, const Shape& shape, absl::Span<const FragmentLayout> loads,
                       absl::Span<const FragmentLayout> stores)
    : b_(b), shape_(shape) {
  std::vector<Access> accesses;
  for (const FragmentLayout& layout : loads) {
    const std::optional<MatrixLoads> matrices = MatchMatrixLoads(layout);
    accesses.push_back(matrices ? AccessOf(matrices->rows, kWidestAccess)
                                : AccessOf(layout, RunLength(layout) * shape.element_bytes));
  }
  for (const FragmentLayout& layout : stores) {
    accesses.push_back(AccessOf(layout, RunLength(layout) * shape.element_bytes));
  }
  ChooseSwizzle(accesses);
}

int SharedTile::ByteOffset(MatrixOffset offset) const {
  return shape_.element_bytes * (shape_.is_column_major
                                     ? offset.column * shape_.rows + offset.row
                                     : offset.row * shape_.columns + offset.column);
}

Value SharedTile::ByteOffset(const ThreadOffset& offset) const {
  return offset.row * ByteOffset(MatrixOffset{1, 0}) +
         offset.column * ByteOffset(MatrixOffset{0, 1});
}

// The most elements that a thread of `layout` can access at once.
int SharedTile::RunLength(const FragmentLayout& layout) const {
  const auto holds = [&](int distance) {
    const MatrixOffset along_memory = {0, distance};
    return std::ranges::count(layout.element_bits,
                              shape_.is_column_major ? along_memory.Transposed() : along_memory) >
           0;
  };
  int run = 1;
  while (run * shape_.element_bytes < kWidestAccess && holds(run)) run *= 2;
  return run;
}

// ldmatrix reads eight rows of 16 bytes. Threads 0 to 3 get the words of the first row, the next
// four those of the second, and so on. With .trans, it is the 16-bit columns that are dealt out so.
std::optional<SharedTile::MatrixLoads> SharedTile::MatchMatrixLoads(
    const FragmentLayout& layout) const {
  const int bytes = shape_.element_bytes;
  if (!b_.target().has_matrix_loads || bytes > kBankBytes) return std::nullopt;
  const int word_bits = Log2(kBankBytes / bytes);
  if (std::ssize(layout.element_bits) < word_bits) return std::nullopt;
  // A word's place among the 32 of a matrix, and before that an element's place in the word.
  std::vector<MatrixOffset> across(layout.element_bits.begin(),
                                   layout.element_bits.begin() + word_bits);
  across.insert(across.end(), layout.thread_bits.begin(), layout.thread_bits.begin() + 2);
  const std::vector<MatrixOffset> down(layout.thread_bits.begin() + 2,
                                       layout.thread_bits.begin() + 5);
  const auto is_contiguous = [&](absl::Span<const MatrixOffset> bits) {
    for (size_t i = 0; i < bits.size(); ++i) {
      if (ByteOffset(bits[i]) != bytes << i) return false;
    }
    return true;
  };
  const bool transposes = !is_contiguous(across);
  if (transposes && (bytes != 2 || !is_contiguous(down))) return std::nullopt;

  MatrixLoads loads = {{transposes ? across : down}, 1, transposes};
  for (size_t bit = word_bits; bit < layout.element_bits.size(); ++bit) {
    const bool joins = loads.matrices < 4;
    (joins ? loads.rows.thread_bits : loads.rows.element_bits).push_back(layout.element_bits[bit]);
    if (joins) loads.matrices *= 2;
  }
  loads.rows.thread_bits.resize(5);
  loads.rows.thread_bits.insert(loads.rows.thread_bits.end(), layout.thread_bits.begin() + 5,
                                layout.thread_bits.end());
  return loads;
}

// The hardware serves as many threads at once as make a line, and at most 32.
SharedTile::Access SharedTile::AccessOf(const FragmentLayout& layout, int bytes) const {
  Access access = {std::max(bytes, kBankBytes)};
  for (int bit = 0; bit < Log2(kLineBytes / access.bytes); ++bit) {
    const int offset = ByteOffset(layout.thread_bits[bit]);
    if (offset >= kBankBytes) access.thread_offsets.push_back(offset);  // Else they share a word.
  }
  return access;
}

// The threads of an access hit different banks if the banks of their bits' offsets are independent
// under XOR. Offsets above `last_bit` are left out.
int SharedTile::CountConflicts(absl::Span<const Access> accesses, int last_bit) const {
  int conflicts = 0;
  for (const Access& access : accesses) {
    std::vector<int> banks;
    for (const int offset : access.thread_offsets) {
      if (Log2(offset) <= last_bit) banks.push_back(Swizzle(offset) % kLineBytes / access.bytes);
    }
    conflicts += CountDependent(banks);
  }
  return conflicts;
}

// A search by branch and bound, over the bits of the line's number that threads differ in.
void SharedTile::ChooseSwizzle(absl::Span<const Access> accesses) {
  const int chunk = std::ranges::max(accesses, {}, &Access::bytes).bytes;  // No access is torn.
  std::set<int> bits;
  for (const Access& access : accesses) {
    for (const int offset : access.thread_offsets) {
      if (offset >= kLineBytes) bits.insert(Log2(offset));
    }
  }
  auto best = flips_;
  int fewest = std::numeric_limits<int>::max();
  const std::function<void(std::set<int>::iterator, int)> search = [&](auto bit, int conflicts) {
    if (conflicts >= fewest) return;
    if (bit == bits.end()) {
      best = flips_;
      fewest = conflicts;
      return;
    }
    for (int flip = 0; flip < kLineBytes && fewest > 0; flip += chunk) {
      flips_[*bit] = flip;
      search(std::next(bit), CountConflicts(accesses, *bit));
    }
  };
  search(bits.begin(), 0);
  flips_ = best;
}

int SharedTile::Swizzle(int offset) const {
  int swizzled = offset;
  for (size_t bit = 0; bit < flips_.size(); ++bit) swizzled ^= (offset >> bit & 1) * flips_[bit];
  return swizzled;
}

Value SharedTile::Swizzle(Value offset) const {
  Value swizzled = offset;
  for (size_t bit = 0; bit < flips_.size(); ++bit) {
    swizzled = swizzled ^ ((offset >> bit) & 1) * flips_[bit];
  }
  return swizzled;
}

// The swizzle distributes over XOR, and the two offsets have no bit in common. So the thread's part
// is computed once, and the lines that the constant part adds go into the instruction.
Value SharedTile::Address(Value memory, const FragmentLayout& layout, MatrixOffset offset,
                          Value first_column) const {
  Value of_thread = Swizzle(ByteOffset(OffsetOfThread(b_, layout)));
  if (const std::optional<double> known = first_column ? KnownNumber(first_column) : 0) {
    offset.column += static_cast<int>(*known);
  } else {
    of_thread =
        of_thread ^ Swizzle(Convert(first_column, kOffset) * ByteOffset(MatrixOffset{0, 1}));
  }
  const int constant = Swizzle(ByteOffset(offset));
  const int within_line = constant % kLineBytes;
  return b_.Offset(b_.Offset(memory, kByte, of_thread ^ within_line), kByte,
                   b_.Integer(kOffset, constant - within_line));
}

Values SharedTile::Load(Value memory, const FragmentLayout& layout, Value first_column) const {
  const std::optional<MatrixLoads> loads = MatchMatrixLoads(layout);
  if (!loads) return LoadByRuns(memory, layout, first_column);
  Values registers;
  for (int i = 0; i < loads->rows.size(); ++i) {
    const Value row = Address(memory, loads->rows, loads->rows.OffsetOf(i), first_column);
    for (Value word : LoadMatrices(row, loads->matrices, loads->transposes)) {
      registers.push_back(word);
    }
  }
  return registers;
}

Values SharedTile::LoadByRuns(Value memory, const FragmentLayout& layout,
                              Value first_column) const {
  const int bits = 8 * shape_.element_bytes;
  const int run = RunLength(layout);
  const Type part = Type::Unsigned(std::max(bits, std::min(run * bits, 32)));
  const Type type = part.WithLanes(run * bits / part.bits);
  std::map<int, Value> loaded;  // By the offset of the run.
  std::vector<PartOfRegister> parts;
  for (int element = 0; element < layout.size(); ++element) {
    MatrixOffset offset = layout.OffsetOf(element);
    int& along_memory = shape_.is_column_major ? offset.row : offset.column;
    const int bit = along_memory % run * bits;
    along_memory -= along_memory % run;
    Value& whole = loaded[ByteOffset(offset)];
    if (!whole) {
      whole = b_.Load(type, Address(memory, layout, offset, first_column), 0,
                      {.alignment = run * bits / 8});
    }
    parts.push_back(
        {ExtractLane(whole, bit / part.bits), part.bits / bits, bit % part.bits / bits});
  }
  const size_t in_register = std::max(32 / bits, 1);
  Values registers;
  for (size_t i = 0; i < parts.size(); i += in_register) {
    registers.push_back(Repack(absl::MakeSpan(parts).subspan(i, in_register)));
  }
  return registers;
}

void SharedTile::Store(ValueSpan elements, Value memory, const FragmentLayout& layout) const {
  const int run = RunLength(layout);
  std::map<int, std::pair<MatrixOffset, Value>> runs;  // By their offset.
  for (int element = 0; element < layout.size(); ++element) {
    MatrixOffset offset = layout.OffsetOf(element);
    int& along_memory = shape_.is_column_major ? offset.row : offset.column;
    const int lane = along_memory % run;
    along_memory -= lane;
    auto& [first, vector] = runs[ByteOffset(offset)];
    if (!vector) vector = b_.Integer(elements[0].type().WithLanes(run), 0);
    first = offset;
    vector = InsertLane(vector, lane, elements[element]);
  }
  for (const auto& [byte, one] : runs) {
    b_.Store(one.second, Address(memory, layout, one.first), 0,
             {.alignment = run * shape_.element_bytes});
  }
}

Value SharedTile::LoadRun(Type type, Value memory, const ThreadOffset& first) const {
  const int at_once = std::min<int>(type.lanes, kWidestAccess / shape_.element_bytes);
  const int bytes = at_once * shape_.element_bytes;
  const Value start = Swizzle(ByteOffset(first));
  Value run = b_.Integer(type, 0);
  for (int part = 0; part < type.lanes / at_once; ++part) {
    const Value some =
        b_.Load(type.WithLanes(at_once), b_.Offset(memory, kByte, start ^ part * bytes), 0,
                {.alignment = bytes});
    for (int i = 0; i < at_once; ++i)
      run = InsertLane(run, part * at_once + i, ExtractLane(some, i));
  }
  return run;
}

}  // namespace hilo
