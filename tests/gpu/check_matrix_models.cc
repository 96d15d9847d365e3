// Holds the simulator's matrix instructions to layouts that the vendors' own tools have printed.
//
//   check_matrix_models LAYOUTS.json
//
// The file maps the name of an instruction to its matrices "A", "B" and "D". Each of those lists,
// for each lane, the row and column of each of its elements. This program deals random matrices out
// to the lanes as the file says, runs the model, and looks for the product where the file says it
// is.
#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "runtime/gpu/sim/matrix_models.h"

namespace hilo::sim {
namespace {

using Layout = std::vector<std::vector<std::array<int, 2>>>;
using Matrix = std::vector<std::vector<int>>;
using Registers = std::vector<std::vector<std::byte>>;  // For each lane.

// Every type holds these numbers, and the sums of their products.
Matrix RandomMatrix(int rows, int columns, std::mt19937& random) {
  Matrix matrix(rows, std::vector<int>(columns));
  for (std::vector<int>& row : matrix) {
    for (int& element : row) element = static_cast<int>(random() % 15) - 7;
  }
  return matrix;
}

void Append(const Matrix& matrix, ElementType type, const Layout& layout, Registers& registers) {
  for (size_t lane = 0; lane < registers.size(); ++lane) {
    for (const auto [row, column] : layout.at(lane)) {
      const int value = matrix.at(row).at(column);
      const uint64_t code = IsFloat(type) ? EncodeFloat(type, value) : value;
      for (int i = 0; i < ByteWidth(type); ++i) {
        registers[lane].push_back(static_cast<std::byte>(code >> 8 * i));
      }
    }
  }
}

bool Agrees(const MatrixModel& model, const nlohmann::json& layouts) {
  std::mt19937 random(1);
  const Matrix a = RandomMatrix(model.m, model.k, random);
  const Matrix b = RandomMatrix(model.k, model.n, random);
  Matrix sums = RandomMatrix(model.m, model.n, random);
  Registers registers(model.lanes);
  Append(a, model.input, layouts.at("A").get<Layout>(), registers);
  Append(b, model.input, layouts.at("B").get<Layout>(), registers);
  Append(sums, model.sum, layouts.at("D").get<Layout>(), registers);
  if (std::ssize(registers[0]) != model.a_bytes() + model.b_bytes() + model.d_bytes()) return false;

  std::vector<std::byte*> lanes;
  for (std::vector<std::byte>& lane : registers) lanes.push_back(lane.data());
  if (!RunMatrixModel(model, lanes)) return false;

  for (int row = 0; row < model.m; ++row) {
    for (int column = 0; column < model.n; ++column) {
      for (int step = 0; step < model.k; ++step)
        sums[row][column] += a[row][step] * b[step][column];
    }
  }
  Registers expected(model.lanes);
  Append(sums, model.sum, layouts.at("D").get<Layout>(), expected);
  for (std::vector<std::byte>& lane : registers) lane.resize(model.d_bytes());
  return registers == expected;
}

// "cdna2 v_mfma_f32_16x16x16bf16_1k" and "cdna3 v_mfma_f32_16x16x16_bf16" are one instruction.
bool Names(std::string key, const MatrixModel& model) {
  if (key.ends_with("_1k")) key.resize(key.size() - 3);
  std::string name(model.name);
  std::erase(key, '_');
  std::erase(name, '_');
  return key.ends_with(name);
}

int Check(const char* path) {
  const nlohmann::json all = nlohmann::json::parse(std::ifstream(path), nullptr, false);
  if (!all.is_object()) {
    std::cerr << "error: cannot read layouts from " << path << "\n";
    return 2;
  }
  int failures = 0;
  for (const MatrixModel& model : MatrixModels()) {
    int checked = 0;
    for (const auto& [key, layouts] : all.items()) {
      if (!Names(key, model)) continue;
      const bool agrees = Agrees(model, layouts);
      std::cout << model.intrinsic << (agrees ? " agrees with " : " DIFFERS from ") << key << "\n";
      failures += !agrees;
      ++checked;
    }
    if (checked == 0) std::cout << model.intrinsic << " has NO LAYOUT in the file\n";
    failures += checked == 0;
  }
  return failures > 0;
}

}  // namespace
}  // namespace hilo::sim

int main(int argc, char** argv) {
  if (argc == 2) return hilo::sim::Check(argv[1]);
  std::cerr << "usage: check_matrix_models LAYOUTS.json\n";
  return 2;
}
