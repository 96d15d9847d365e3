#include "ir/formats/module_file.h"

#include <zlib.h>

#include "absl/strings/str_replace.h"
#include "google/protobuf/text_format.h"
#include "ir/formats/hlo.pb.h"
#include "ir/formats/module_proto.h"
#include "ir/formats/printer.h"
#include "ir/formats/unwrap.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using ::testing::HasSubstr;

const std::string kText = R"(HloModule m

ENTRY main {
  x = f32[4] parameter(0), metadata={op_name="a.cc:1] b"}
  ROOT y = f32[4] negate(x)
}
)";

// In XLA's field names, with a field that Hilo skips.
const std::string kModuleProto = R"(name: "jit<f>" entry_computation_id: 7 device_type: "cpu"
computations { name: "main" id: 7 root_id: 2
  instructions { name: "x" opcode: "parameter" id: 1 shape { element_type: S32 } }
  instructions { name: "x" opcode: "negate" id: 2 operand_ids: 1 shape { element_type: S32 } }
})";

std::string Replaced(const std::string& text, const std::string& from, const std::string& to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

std::string Gzip(std::string bytes) {
  z_stream stream = {};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (char16_t unit : u"\ufeff" + std::u16string(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string Prefixed(const std::string& prefix, const std::string& text) {
  return prefix + Replaced(text, "\n", "\n" + prefix);
}

template <typename Message>
std::string Binary(const std::string& text) {
  Message message;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  const google::protobuf::LogSilencer silencer;
  HILO_CHECK(parser.ParseFromString(text, &message));
  return message.SerializeAsString();
}

TEST(ModuleFile, WrappingsGiveTheCleanModule) {
  const std::u16string wide(kText.begin(), kText.end());
  for (const std::string& bytes : {
           Gzip(kText),
           Gzip(kText.substr(0, 20)) + Gzip(kText.substr(20)),
           Replaced(kText, "\n", "\r\n"),
           Replaced("// A comment.\n" + kText, "\n", "\r"),
           "\xef\xbb\xbf" + kText,
           Utf16(wide, /*big_endian=*/false),
           Gzip(Utf16(wide, /*big_endian=*/true)),
           "I ran\n```sh\nls\n```\non this:\n```hlo\n" + kText + "```\nand it crashed.\n",
           Prefixed("I0101 12:00:00.000000    4242 compiler.cc:77] ", "start\n" + kText + "end"),
           "2025-01-01 12:00:00.123456: I xla/service/dump.cc:9] after passes: " + kText,
           Replaced(Prefixed("[rank0] INFO 9.5: ", kText), "9.5: }", "10.25: }"),
           Prefixed("> ", kText),
           Prefixed("(worker pid=12) ", "start\n" + kText),
           "Repro (from JAX):\n```\n" + kText + "```\n",
           "'" + Replaced(kText, "\n", "\\n") + "'\n",
           "[Sync]\n  f (a.py:3)\n## BEGIN_GRAPH\n" + kText + "\nGraph Hash: 1f\n## END_GRAPH\n",
           "```\n" + Prefixed("W0101 1 a.cc:7] ", kText) + "\n```",
       }) {
    ASSERT_OK_AND_ASSIGN(const ModuleFile file, ParseModuleFile(bytes));
    EXPECT_EQ(Print(*file.module), Print(*ParseOrDie(kText))) << bytes;
    EXPECT_FALSE(file.arguments.has_value());
  }
}

TEST(ModuleFile, NoModuleIsDroppedOrTakenFromAComment) {
  const std::string logged = "## BEGIN_GRAPH\n" + kText + "Graph Hash: 1f\n## END_GRAPH\n";
  EXPECT_ERROR(ParseModuleFile(logged + logged), "<text>:11:1: error: a second module");
  EXPECT_ERROR(ParseModuleFile("f { x = f32[] parameter(0) }\n" + kText), "a second module");
  ASSERT_OK_AND_ASSIGN(const ModuleFile file,
                       ParseModuleFile(Prefixed("// ", kText) + "\nf { x = f32[] parameter(0) }"));
  EXPECT_EQ(file.module->entry()->name(), "f");
}

TEST(ModuleFile, NamesTheFormatOfAnArchive) {
  EXPECT_ERROR(ParseModuleFile("PK\3\4"), "a zip or npz archive");
  EXPECT_ERROR(ParseModuleFile(Gzip("m.hlo" + std::string(252, '\0') + "ustar")), "a tar archive");
}

TEST(ModuleFile, Utf16BecomesUtf8) {
  std::string text = Utf16(u"\u00e9\u20ac\U0001f600", /*big_endian=*/false);
  EXPECT_OK(DecodeByteOrderMark(text));
  EXPECT_EQ(text, "\u00e9\u20ac\U0001f600");
  EXPECT_ERROR(ParseModuleFile(Utf16(u"ab", /*big_endian=*/true) + "c"), "invalid at byte 6");
}

TEST(ModuleFile, LinesKeepTheirNumbers) {
  const std::string bad = Replaced(kText, "negate", "negat");
  EXPECT_ERROR(ParseModuleFile("Look:\n```\n" + bad + "```"), "<text>:7:");
  EXPECT_ERROR(ParseModuleFile(Prefixed("I0101 1 a.cc:7] ", "start\n" + bad)), "<text>:6:");
}

TEST(ModuleFile, RefusesDamagedOrHugeGzip) {
  const std::string bytes = Gzip(kText);
  EXPECT_ERROR(ParseModuleFile(bytes.substr(0, bytes.size() - 9)), "truncated");
  EXPECT_ERROR(ParseModuleFile(bytes.substr(0, bytes.size() - 8) + "12345678"), "corrupt");
  EXPECT_ERROR(Gunzip(Gzip(std::string(1 << 20, ' ')), 1000), "too large");
}

TEST(ModuleFile, SaysHowToGetHloFromStableHlo) {
  for (const char* bytes : {"module @jit_f attributes {} {\n}", "#loc1 = loc(\"x\")\nmodule {}",
                            "// a\nmodule {\n func.func @main() {}\n}", "ML\xefR\x0d"}) {
    EXPECT_ERROR(ParseModuleFile(bytes), "as_text(\"hlo\")");
  }
}

TEST(ModuleFile, ComputationsMayHaveTheNamesOfOtherFormats) {
  EXPECT_OK(ParseModuleFile("module { x = f32[] parameter(0) }"));
  EXPECT_OK(ParseModuleFile("\nhlo { x = f32[] parameter(0) }"));
}

TEST(ModuleFile, ReadsEachMessageInTextAndBinary) {
  const std::string dump = "hlo_module {" + kModuleProto + "}";
  const std::string snapshot = "# A run.\nhlo {" + dump + "}";
  for (const std::string& bytes :
       {kModuleProto, dump, snapshot, Binary<hlo::Module>(kModuleProto), Binary<hlo::Dump>(dump),
        Gzip(Binary<hlo::Snapshot>(snapshot))}) {
    ASSERT_OK_AND_ASSIGN(const ModuleFile file, ParseModuleFile(bytes));
    EXPECT_EQ(file.module->name(), "jit_f_");
    EXPECT_EQ(Print(*file.module->entry()->root()), "%x.1 = s32[] negate(%x)");
  }
}

TEST(ModuleFile, SnapshotValuesAreStoredInLayoutOrder) {
  ASSERT_OK_AND_ASSIGN(
      const ModuleFile file,
      ParseModuleFile(Binary<hlo::Snapshot>(StrCat("hlo { hlo_module {", kModuleProto, R"(}}
      arguments { shape { element_type: S32 } s32s: 5 }
      result {
        shape { element_type: S4 dimensions: [2, 3] layout { minor_to_major: [0, 1] } }
        s4s: "\001\004\002\005\003\017"
      })"))));
  EXPECT_EQ(Print(file.arguments.value().at(0)), "s32[] 5");
  EXPECT_EQ(Print(file.result.value()), "s4[2,3] { { 1, 2, 3 }, { 4, 5, -1 } }");
}

TEST(ModuleFile, RefusesBadProtos) {
  const std::array<const char*, 3> cases[] = {
      {"operand_ids: 1", "operand_ids: 77", "instruction 'x': its operand has the id 77"},
      {"operand_ids: 1", "", "operand"},
      {"operand_ids: 1", "operand_ids: one", "<text>:4:"},
      {"operand_ids: 1", "operand_ids: 1 called_computation_ids: 7", "no earlier computation"},
      {"operand_ids: 1", "operand_ids: 1 backend_config_payload { id: 3 }", "no payload 3"},
      {"root_id: 2", "root_id: 3", "root's id"},
      {"entry_computation_id: 7", "entry_computation_id: 8", "entry's id"},
      {"\"negate\"", "\"negat\"", "unknown opcode 'negat'"},
      {"\"parameter\"", "\"parameter\" parameter_number: 99999999999", "out of range"},
      {"\"parameter\"",
       "\"constant\" literal { shape { element_type: S32 dimensions: 99999999999 } }",
       "has 0 elements"},
      {"S32", "99", "unknown element type 99"},
      {"S32", "S32 dimensions: -1", "negative"},
      {"device_type: \"cpu\"",
       "schedule { sequences { key: 7 value { instruction_ids: [2, 1] } } }",
       "before one that it needs"},
      {"device_type: \"cpu\"",
       "schedule { sequences { key: 7 value { instruction_ids: [1, 1] } } }",
       "each instruction once"},
  };
  for (const auto& [from, to, words] : cases) {
    EXPECT_ERROR(ParseModuleFile(Replaced(kModuleProto, from, to)), words);
  }
  EXPECT_ERROR(ParseModuleFile(Binary<hlo::Module>(kModuleProto).substr(0, 30)), "truncated");
}

TEST(ModuleProto, HasXlasOrderForLoopsAndUniqueNames) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes, SerializeModuleProto(*ParseOrDie(R"(
    test { x = pred[] parameter(0) }
    step { x = pred[] parameter(0) }
    main { x = pred[] parameter(0) loop = pred[] while(x), condition=test, body=step })")));
  hlo::Module proto;
  ASSERT_TRUE(proto.ParseFromString(bytes));
  EXPECT_THAT(proto.computations(2).instructions(1).called_computation_ids(),
              testing::ElementsAre(proto.computations(1).id(), proto.computations(0).id()));
  EXPECT_EQ(proto.computations(1).instructions(0).name(), "x.1");
}

TEST(ModuleProto, KeepsTheRecoveryTable) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes, SerializeModuleProto(*ParseOrDie(R"(
    HloModule m, origin_recovery_table={ {"a"} : {"b" {0}}, "
      undo { p = f32[] parameter(0) q = f32[] negate(p) }" }
    main { x = f32[] parameter(0) })")));
  ASSERT_OK_AND_ASSIGN(const ModuleFile file, ParseModuleFile(bytes));
  EXPECT_THAT(Print(*file.module), HasSubstr(R"({"a"} : {"b" {0}}, "HloModule module_undo)"));
}

TEST(ModuleProto, RefusesWhatItCannotHold) {
  EXPECT_ERROR(SerializeModuleProto(*ParseOrDie(
                   "x = dot(s8[] a, s8[] b), operand_precision={packed_nibble,packed_nibble}")),
               "cannot write 'x' as a proto: in its operand_precision: protos lack packed_nibble");
  EXPECT_ERROR(SerializeModuleProto(*ParseOrDie("m { c = (f32[9], f32[]) constant(({...}, 1)) }")),
               "only a part");
}

}  // namespace
}  // namespace hilo
