#include "ir/index.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/instruction.h"
#include "ir/status.h"

namespace hilo {
namespace {

using Kind = IndexAtom::Kind;

int64_t FloorDivide(int64_t x, int64_t divisor) { return x / divisor - (x % divisor < 0); }

// The atom that is all of `x`, if it is of that kind.
const IndexAtom* SoleAtom(Index x, Kind kind) {
  const bool is_sole = x->terms.size() == 1 && x->constant == 0 && x->terms[0].coefficient == 1;
  return is_sole && x->terms[0].atom->kind == kind ? x->terms[0].atom : nullptr;
}

std::string AtomText(const IndexAtom& atom) {
  switch (atom.kind) {
    case Kind::kVariable: return StrCat("v", atom.id);
    case Kind::kGuard: return StrCat("guard(", *atom.of, ", ", atom.max + 1, ")");
    case Kind::kRuntime: return StrCat(atom.source->name(), "[", *atom.of, "]");
    case Kind::kDigit:
      return StrCat("((", *atom.of, ")", atom.divisor > 1 ? StrCat(" / ", atom.divisor) : "",
                    atom.modulus ? StrCat(" % ", atom.modulus) : "", ")");
  }
  HILO_UNREACHABLE();
}

}  // namespace

// x = unit * high + low, where `low` is not negative and is as small as can be shown.
struct IndexContext::Parts {
  int64_t unit;
  Index high;
  Index low;

  bool is_exact() const { return low->max < unit; }
};

std::string IndexSum::ToString() const {
  std::vector<std::string> pieces;
  for (const auto& [atom, coefficient] : terms) {
    pieces.push_back(StrCat(coefficient == 1 ? "" : StrCat(coefficient, " * "), AtomText(*atom)));
  }
  if (constant != 0 || pieces.empty()) pieces.push_back(StrCat(constant));
  return StrJoin(pieces, " + ");
}

Index IndexContext::Intern(IndexSum sum) {
  Key key = {sum.constant};
  sum.min = sum.max = sum.constant;
  sum.depth = 0;
  for (const auto& [atom, coefficient] : sum.terms) {
    key.push_back(atom->id);
    key.push_back(coefficient);
    if (atom->of) sum.depth = std::max(sum.depth, atom->of->depth + 1);
    sum.min += coefficient * (coefficient > 0 ? atom->min : atom->max);
    sum.max += coefficient * (coefficient > 0 ? atom->max : atom->min);
  }
  Index& known = known_sums_[std::move(key)];
  if (!known) known = &sums_.emplace_back(std::move(sum));
  return known;
}

Index IndexContext::Intern(IndexAtom atom) {
  if (atom.min == atom.max) return Constant(atom.min);
  atom.id = static_cast<int32_t>(atoms_.size());
  const auto add = [&] { return Intern(IndexSum{.terms = {{&atoms_.emplace_back(atom), 1}}}); };
  if (atom.kind == Kind::kVariable) return add();
  Index& known = known_atoms_[Key{static_cast<int64_t>(atom.kind), atom.min, atom.max,
                                  reinterpret_cast<intptr_t>(atom.of), atom.divisor, atom.modulus,
                                  reinterpret_cast<intptr_t>(atom.source)}];
  if (!known) known = add();
  return known;
}

Index IndexContext::Constant(int64_t value) { return Intern(IndexSum{.constant = value}); }

Index IndexContext::Variable(int64_t extent) {
  return Intern(IndexAtom{.kind = Kind::kVariable, .max = std::max<int64_t>(extent - 1, 0)});
}

Index IndexContext::Guard(Index x, int64_t extent) {
  if (x->min >= 0 && x->max < extent) return x;
  if (x->max < 0 || x->min >= extent) return Constant(0);
  return Intern(IndexAtom{.kind = Kind::kGuard, .max = extent - 1, .of = x});
}

Index IndexContext::Runtime(const Instruction* source, Index at, int64_t min, int64_t max) {
  return Intern(
      IndexAtom{.kind = Kind::kRuntime, .min = min, .max = max, .of = at, .source = source});
}

Index IndexContext::MultiplyAdd(Index a, int64_t factor, Index b) {
  if (factor == 0 || (a->is_constant() && a->constant == 0)) return b;
  IndexSum sum = *b;
  sum.constant += a->constant * factor;
  for (const auto& [atom, coefficient] : a->terms) {
    const auto place = std::ranges::lower_bound(
        sum.terms, atom->id, {}, [](const IndexTerm& term) { return term.atom->id; });
    if (place == sum.terms.end() || place->atom != atom) {
      sum.terms.insert(place, {atom, coefficient * factor});
    } else if ((place->coefficient += coefficient * factor) == 0) {
      sum.terms.erase(place);
    }
  }
  JoinDigits(sum);
  return Intern(std::move(sum));
}

// (x / d % m) + m * (x / (d * m) % n) => x / d % (m * n), which undoes a Delinearize.
void IndexContext::JoinDigits(IndexSum& sum) {
  for (const auto [low, scale] : sum.terms) {
    if (low->kind != Kind::kDigit || low->modulus == 0) continue;
    for (const auto [high, high_scale] : sum.terms) {
      if (high->kind != Kind::kDigit || high->of != low->of ||
          high->divisor != low->divisor * low->modulus || high_scale != scale * low->modulus) {
        continue;
      }
      Index joined = Divide(low->of, low->divisor);
      if (high->modulus) joined = Modulo(joined, low->modulus * high->modulus);
      IndexSum rest = {.constant = sum.constant};
      for (const IndexTerm& term : sum.terms) {
        if (term.atom != low && term.atom != high) rest.terms.push_back(term);
      }
      sum = *MultiplyAdd(joined, scale, Intern(std::move(rest)));
      return;
    }
  }
}

// Sorts the terms by whether `unit` divides them: 24 * i + j + 9 by 8 is 8 * (3 * i + 1) + (j + 1).
IndexContext::Parts IndexContext::Separate(Index x, int64_t unit) {
  IndexSum high;
  IndexSum low = {.constant = x->constant};
  int64_t least = x->constant;
  for (const auto& [atom, coefficient] : x->terms) {
    if (coefficient % unit == 0) {
      high.terms.push_back({atom, coefficient / unit});
    } else {
      low.terms.push_back({atom, coefficient});
      least += coefficient * (coefficient > 0 ? atom->min : atom->max);
    }
  }
  high.constant = FloorDivide(least, unit);
  low.constant -= high.constant * unit;
  return {unit, Intern(std::move(high)), Intern(std::move(low))};
}

// An exact separation by a proper factor of `multiple`, if there is one.
std::optional<IndexContext::Parts> IndexContext::SeparateByFactor(Index x, int64_t multiple) {
  for (const IndexTerm& term : x->terms) {
    const int64_t factor = std::gcd(term.coefficient, multiple);
    if (factor == 1) continue;
    if (const Parts parts = Separate(x, factor); parts.is_exact()) return parts;
  }
  return std::nullopt;
}

Index IndexContext::Digit(Index x, int64_t divisor, int64_t modulus) {
  return Intern(IndexAtom{.kind = Kind::kDigit,
                          .max = modulus ? modulus - 1 : x->max / divisor,
                          .of = x,
                          .divisor = divisor,
                          .modulus = modulus});
}

Index IndexContext::Divide(Index x, int64_t divisor) {
  if (divisor == 1) return x;
  const Parts parts = Separate(x, divisor);
  if (parts.is_exact()) return parts.high;
  // (4 * i + j) / 8 => i / 2, where j < 4.
  if (const std::optional<Parts> finer = SeparateByFactor(parts.low, divisor)) {
    return Add(parts.high, Divide(finer->high, divisor / finer->unit));
  }
  // (x / 3 % 8) / 2 => x / 6 % 4.
  if (const IndexAtom* digit = SoleAtom(parts.low, Kind::kDigit);
      digit && digit->modulus % divisor == 0) {
    const Index quotient = Divide(digit->of, digit->divisor * divisor);
    return Add(parts.high, digit->modulus ? Modulo(quotient, digit->modulus / divisor) : quotient);
  }
  return Add(parts.high, Digit(parts.low, divisor, 0));
}

Index IndexContext::Modulo(Index x, int64_t modulus) {
  if (modulus == 1) return Constant(0);
  const Parts parts = Separate(x, modulus);
  if (parts.is_exact()) return parts.low;
  // (4 * i + j) % 8 => 4 * (i % 2) + j, where j < 4.
  if (const std::optional<Parts> finer = SeparateByFactor(parts.low, modulus)) {
    return MultiplyAdd(Modulo(finer->high, modulus / finer->unit), finer->unit, finer->low);
  }
  // (x / 3 % 8) % 2 => x / 3 % 2.
  if (const IndexAtom* digit = SoleAtom(parts.low, Kind::kDigit);
      digit && digit->modulus % modulus == 0) {
    return Digit(digit->of, digit->divisor, modulus);
  }
  return Digit(parts.low, 1, modulus);
}

Index IndexContext::Linearize(absl::Span<const Index> coordinates, Int64Span dimensions) {
  Index position = Constant(0);
  int64_t stride = 1;
  for (size_t i = dimensions.size(); i-- > 0; stride *= dimensions[i]) {
    position = MultiplyAdd(coordinates[i], stride, position);
  }
  return position;
}

Indices IndexContext::Delinearize(Index position, Int64Span dimensions) {
  Indices coordinates(dimensions.size());
  int64_t stride = 1;
  for (size_t i = dimensions.size(); i-- > 0; stride *= dimensions[i]) {
    HILO_CHECK(dimensions[i] > 0, "an empty array has no index");
    coordinates[i] =
        dimensions[i] == 1 ? Constant(0) : Modulo(Divide(position, stride), dimensions[i]);
  }
  return coordinates;
}

Index IndexContext::Substitute(Index x, absl::Span<const Index> variables,
                               absl::Span<const Index> values) {
  Index result = Constant(x->constant);
  for (const auto& [atom, coefficient] : x->terms) {
    Index term =
        atom->of ? Substitute(atom->of, variables, values) : Intern(IndexSum{.terms = {{atom, 1}}});
    switch (atom->kind) {
      case Kind::kVariable:
        if (const auto found = std::ranges::find(variables, term); found != variables.end()) {
          term = values[found - variables.begin()];
        }
        break;
      case Kind::kDigit:
        term = Divide(term, atom->divisor);
        if (atom->modulus) term = Modulo(term, atom->modulus);
        break;
      case Kind::kGuard: term = Guard(term, atom->max + 1); break;
      case Kind::kRuntime: term = Runtime(atom->source, term, atom->min, atom->max);
    }
    result = MultiplyAdd(term, coefficient, result);
  }
  return result;
}

std::optional<int64_t> Stride(Index x, Index variable) {
  if (variable->is_constant()) return 0;
  const IndexAtom* wanted = variable->terms[0].atom;
  int64_t stride = 0;
  for (const auto& [atom, coefficient] : x->terms) {
    if (atom == wanted) stride += coefficient;
    if (!atom->of || atom->id < wanted->id) continue;  // An older atom cannot hold the variable.
    const std::optional<int64_t> inner = Stride(atom->of, variable);
    if (inner == 0) continue;
    if (!inner || atom->kind != Kind::kGuard) return std::nullopt;
    stride += coefficient * *inner;
  }
  return stride;
}

void ForEachAtom(Index x, absl::FunctionRef<void(const IndexAtom&)> visit) {
  absl::InlinedVector<const IndexAtom*, 16> atoms;
  const auto collect = [&](Index sum) {
    for (const IndexTerm& term : sum->terms) {
      if (std::ranges::find(atoms, term.atom) == atoms.end()) atoms.push_back(term.atom);
    }
  };
  collect(x);
  for (size_t i = 0; i < atoms.size(); ++i) {
    visit(*atoms[i]);
    if (atoms[i]->of) collect(atoms[i]->of);
  }
}

}  // namespace hilo
