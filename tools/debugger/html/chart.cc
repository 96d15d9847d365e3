#include "tools/debugger/html/chart.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "absl/strings/str_format.h"
#include "ir/str_cat.h"
#include "runtime/device/byte_size.h"
#include "tools/debugger/html/page.h"

namespace hilo::debug {
namespace {

// In pixels.
constexpr double kLeft = 76;
constexpr double kRight = 936;
constexpr double kTop = 22;
constexpr double kBottom = 212;
constexpr double kLineHeight = 15;

constexpr int kTicks = 5;
constexpr double kLeastRatioForLogarithm = 1000;

// The least of 1, 2, 5, 10, 20... that covers `span` in kTicks steps.
double RoundStep(double span) {
  const double decade = std::pow(10, std::floor(std::log10(span / kTicks)));
  for (const double factor : {1, 2, 5}) {
    if (decade * factor * kTicks >= span) return decade * factor;
  }
  return 10 * decade;
}

// Lays values out evenly in a measure that is the value itself, or about its decades above `unit`.
class VerticalAxis {
 public:
  explicit VerticalAxis(const Chart& chart) : is_bytes_(chart.is_bytes) {
    double least = std::numeric_limits<double>::max();
    double greatest = 0;
    for (const Chart::Point& point : chart.points) {
      const double size = std::max(std::abs(point.low), std::abs(point.high));
      if (size > 0) least = std::min(least, size);
      greatest = std::max(greatest, size);
    }
    is_logarithmic_ = !is_bytes_ && greatest / kLeastRatioForLogarithm > least;
    const double basis = is_logarithmic_ ? least : greatest > 0 ? greatest : 1;
    exponent_ = std::max(std::floor(std::log10(basis)), -300.0);
    unit_ = is_bytes_ ? std::exp2(std::floor(std::log2(basis))) : std::pow(10, exponent_);
    for (const Chart::Point& point : chart.points) {
      low_ = std::min(low_, Measure(point.low));
      high_ = std::max(high_, Measure(point.high));
    }
    if (high_ == low_) high_ = 1;
    step_ = is_bytes_ ? 0.5 : RoundStep(high_ - low_);
    if (is_logarithmic_) step_ = std::max(step_, 1.0);
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::ceil(high_ / step_) * step_;
  }

  double Y(double value) const { return YOfMeasure(Measure(value)); }

  void Draw(std::string& svg) const {
    for (double i = std::round(low_ / step_); i <= std::round(high_ / step_); ++i) {
      const double y = YOfMeasure(i * step_);
      absl::StrAppendFormat(&svg,
                            R"(<line class="grid" x1="%g" x2="%g" y1="%.1f" y2="%.1f"/>)"
                            R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)",
                            kLeft, kRight, y, y, kLeft - 8, y + 4, Label(i * step_));
    }
  }

 private:
  double Measure(double value) const {
    if (!is_logarithmic_ || std::abs(value) <= unit_) return value / unit_;
    return std::copysign(1 + std::log10(std::abs(value)) - exponent_, value);
  }

  double YOfMeasure(double measure) const {
    return kBottom - (measure - low_) / (high_ - low_) * (kBottom - kTop);
  }

  std::string Label(double measure) const {
    if (measure == 0) return "0";
    if (is_bytes_) return FormatBytes(std::llround(measure * unit_));
    if (!is_logarithmic_) return absl::StrFormat("%g", measure * unit_);
    return absl::StrFormat("%s1e%g", measure < 0 ? "-" : "", std::abs(measure) - 1 + exponent_);
  }

  bool is_bytes_;
  bool is_logarithmic_ = false;
  double exponent_ = 0;
  double unit_ = 1;
  double low_ = 0;  // These three are measures.
  double high_ = 0;
  double step_ = 1;
};

class HorizontalAxis {
 public:
  explicit HorizontalAxis(const Chart& chart) {
    for (const Chart::Point& point : chart.points) end_ = std::max<double>(end_, point.x);
    for (const Chart::Mark& mark : chart.marks) end_ = std::max<double>(end_, mark.x);
  }

  double X(double x) const { return kLeft + x / end_ * (kRight - kLeft); }

  void Draw(const std::string& label, std::string& svg) const {
    constexpr char kText[] = R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)";
    const double step = std::max(RoundStep(end_ / 2), 1.0);
    for (int i = 0; i * step <= end_; ++i) {
      absl::StrAppendFormat(&svg, kText, X(i * step), kBottom + 18,
                            absl::StrFormat("%.0f", i * step));
    }
    absl::StrAppendFormat(&svg, kText, (kLeft + kRight) / 2, kBottom + 36, EscapeHtml(label));
  }

 private:
  double end_ = 1;
};

void DrawBand(const Chart& chart, const HorizontalAxis& across, const VerticalAxis& up,
              std::string& svg) {
  std::vector<Chart::Point> corners;
  for (const Chart::Point& point : chart.points) {
    if (chart.is_bytes && !corners.empty()) {
      corners.push_back({point.x, corners.back().low, corners.back().high});
    }
    corners.push_back(point);
  }
  svg += R"(<polygon class="band" points=")";
  for (const auto& [x, low, high] : corners) {
    absl::StrAppendFormat(&svg, "%.1f,%.1f ", across.X(x), up.Y(high));
  }
  for (const auto& [x, low, high] : corners | std::views::reverse) {
    absl::StrAppendFormat(&svg, "%.1f,%.1f ", across.X(x), up.Y(low));
  }
  svg += R"("/>)";
  if (chart.is_bytes) return;
  for (const auto& [x, low, high] : chart.points) {
    for (const double value : {low, high}) {
      absl::StrAppendFormat(
          &svg, R"(<circle class="dot" r="2.5" cx="%.1f" cy="%.1f"><title>%d: %g</title></circle>)",
          across.X(x), up.Y(value), x, value);
    }
  }
}

}  // namespace

std::string DrawChart(const Chart& chart) {
  const VerticalAxis up(chart);
  const HorizontalAxis across(chart);
  std::string svg = R"(<svg viewBox="0 0 960 254" role="img">)";
  up.Draw(svg);
  across.Draw(chart.x_label, svg);
  DrawBand(chart, across, up, svg);
  double y = kTop - 8;
  for (const Chart::Mark& mark : chart.marks) {
    const double x = across.X(mark.x);
    const bool on_left = x > (kLeft + kRight) / 2;
    absl::StrAppendFormat(&svg,
                          R"(<g class="mark"><line x1="%.1f" x2="%.1f" y1="4" y2="%g"/>)"
                          R"(<text x="%.1f" y="%g" text-anchor="%s">%s</text></g>)",
                          x, x, kBottom, x + (on_left ? -6 : 6), y, on_left ? "end" : "start",
                          EscapeHtml(mark.label));
    y += kLineHeight + (y < kTop ? 8 : 0);
  }
  return svg + "</svg>";
}

}  // namespace hilo::debug
