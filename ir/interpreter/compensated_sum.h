// Sums in double precision that keep what each addition rounds away, and so do not drift.
#ifndef HILO_IR_INTERPRETER_COMPENSATED_SUM_H_
#define HILO_IR_INTERPRETER_COMPENSATED_SUM_H_

#include <cmath>
#include <complex>

namespace hilo::interpreter {

// Adds `term` to `sum`, and the exact error of that addition to `lost`. T is real or complex.
template <typename T>
void AddCompensated(T term, T& sum, T& lost) {
  const T next = sum + term;
  const T taken = next - sum;
  lost += (sum - (next - taken)) + (term - taken);
  sum = next;
}

// What was lost means nothing once a sum is infinite, and a 0 would change the sign of a -0.
inline double Compensated(double sum, double lost) {
  return std::isfinite(lost) && lost != 0 ? sum + lost : sum;
}

class CompensatedSum {
 public:
  explicit CompensatedSum(std::complex<double> start = {}) : sum_(start) {}

  void Add(std::complex<double> term) { AddCompensated(term, sum_, lost_); }
  std::complex<double> value() const {
    return {Compensated(sum_.real(), lost_.real()), Compensated(sum_.imag(), lost_.imag())};
  }

 private:
  std::complex<double> sum_;
  std::complex<double> lost_;
};

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_COMPENSATED_SUM_H_
