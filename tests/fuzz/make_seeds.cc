// make_fuzz_seeds DIRECTORY MODULE...
//
// Writes a corpus for each fuzz target, and a dictionary of HLO's words. A small input mutates into
// something valid far more often than a large one, so each instruction also gets a module to
// itself.
#include <filesystem>
#include <set>

#include "ir/formats/file.h"
#include "ir/formats/hlo.pb.h"
#include "ir/formats/module_file.h"
#include "ir/formats/module_proto.h"
#include "ir/formats/npy.h"
#include "ir/formats/npz.h"
#include "ir/formats/printer.h"
#include "ir/formats/proto/shape_codec.h"
#include "ir/schema.h"
#include "ir/status.h"

namespace hilo {
namespace {

class Corpus {
 public:
  explicit Corpus(std::filesystem::path directory) : directory_(std::move(directory)) {}

  void Add(std::string_view format, std::string_view bytes) {
    std::filesystem::create_directories(directory_ / format);
    const absl::Status status = WriteFile(directory_ / format / StrCat("seed", ++count_), bytes);
    HILO_CHECK(status.ok(), status.message());
  }

  void Add(const Module& module) {
    Add("text", Print(module));
    const std::string bytes = SerializeModuleProto(module).value();
    Add("proto", bytes);
    // Text lets a mutation change a length without breaking the messages around it.
    hlo::Snapshot snapshot;
    snapshot.mutable_hlo()->mutable_hlo_module()->ParseFromString(bytes);
    HILO_CHECK(ToProto(module.entry()->root()->literal().is_elided()
                           ? Literal()
                           : module.entry()->root()->literal(),
                       *snapshot.mutable_result())
                   .ok());
    Add("proto", snapshot.ShortDebugString());
  }

 private:
  std::filesystem::path directory_;
  int count_ = 0;
};

// The module less all that instruction `index` of its entry does not need.
std::unique_ptr<Module> Extract(const Module& whole, size_t index) {
  std::unique_ptr<Module> module = whole.Clone();
  module->header() = {.name = "m"};
  Computation& entry = *module->entry();
  const Instructions order = entry.PostOrder();
  entry.set_root(order[index]);
  Instructions parameters;
  for (size_t i = order.size(); i-- > 0;) {
    order[i]->DropControlEdges();
    if (order[i]->uses().empty() && i != index) {
      entry.Remove(order[i]);
    } else if (order[i]->is(Opcode::kParameter)) {
      parameters.push_back(order[i]);
    }
  }
  entry.RenumberParameters(parameters);
  module->RemoveUnreachableComputations();
  return module;
}

void AddArrays(Corpus& corpus) {
  for (ElementType type :
       {ElementType::kF32, ElementType::kBF16, ElementType::kPred, ElementType::kC64}) {
    const Literal array = Literal::FromDoubles(Shape(type, {2, 3}), {1, 0, 3, 4, 5, 6});
    const Literal pair = Literal::Tuple({array, Literal::Scalar(ElementType::kS64, 7)});
    corpus.Add("npz", SerializeNpy(array));
    corpus.Add("npz", SerializeNpz(pair).value());
  }
}

std::string Dictionary() {
  std::set<std::string_view> words = {"HloModule ",
                                      "ENTRY ",
                                      "ROOT ",
                                      "-start",
                                      "-done",
                                      "{...}",
                                      "<=",
                                      "?",
                                      "->",
                                      "token[]",
                                      "```",
                                      "I0101 1 a.cc:1] ",
                                      "9223372036854775807",
                                      "-9223372036854775808",
                                      "2147483648",
                                      "nan(0x1)",
                                      "True",
                                      "'>f4'",
                                      "'<U1'",
                                      "'|O'"};
  for (Opcode opcode : AllOpcodes()) words.insert(Name(opcode));
  for (ElementType type : AllArrayTypes()) words.insert(Name(type));
  for (int i = 0; i < kAttributeCount; ++i) words.insert(Name(static_cast<AttributeId>(i)));
  return StrCat("\"", StrJoin(words, "\"\n\""), "\"\n");
}

}  // namespace
}  // namespace hilo

int main(int argc, char** argv) {
  HILO_CHECK(argc > 2, "usage: ", argv[0], " DIRECTORY MODULE...");
  hilo::Corpus corpus(argv[1]);
  for (int i = 2; i < argc; ++i) {
    const std::string text = hilo::ReadFile(argv[i]).value();
    const std::unique_ptr<hilo::Module> module = hilo::ParseModule(text).value();
    corpus.Add("text", text);
    corpus.Add(*module);
    for (int64_t j = 0; j < module->entry()->instruction_count(); ++j) {
      corpus.Add(*hilo::Extract(*module, j));
    }
  }
  hilo::AddArrays(corpus);
  return !hilo::WriteFile(hilo::StrCat(argv[1], "/dictionary"), hilo::Dictionary()).ok();
}
