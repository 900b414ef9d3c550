#ifdef __x86_64__

#include <algorithm>
#include <optional>

#include <xbyak/xbyak.h>

#include <spool/tensor/kernels/fused/x86_loop.hpp>

namespace spool::kernels::fused {
namespace {

/// Gives each instruction's result a number, which is free again after its last use.
struct Numbering {
  explicit Numbering(const Routine& routine) {
    const std::size_t first = routine.arguments.size(), size = routine.instructions.size();
    std::vector<std::size_t> last_use(size), holders;
    for (std::size_t i = 0; i < size; ++i) {
      last_use[i] = i;
      const Routine::Instruction& instruction = routine.instructions[i];
      for (const std::size_t operand : std::span(instruction.operands).first(instruction.arity)) {
        if (operand >= first) last_use[operand - first] = i;
      }
    }
    for (std::size_t i = 0; i < size; ++i) {
      auto free = std::ranges::find_if(holders, [&](std::size_t k) { return last_use[k] <= i; });
      if (free == holders.end()) free = holders.insert(free, i);
      *free = i;
      numbers.push_back(static_cast<int>(free - holders.begin()));
    }
    count = static_cast<int>(holders.size());
  }

  std::vector<int> numbers;
  int count;
};

/// Arguments are read from memory at each use: from their rows, or from the vectors on the stack
/// to which they were broadcast. Results that find no register go to the stack too.
class X86Loop final : public Xbyak::CodeGenerator {
 public:
  X86Loop(const Routine& routine, int vector_bytes)
      : CodeGenerator(room_for(routine), Xbyak::DontSetProtectRWE),
        routine_(routine),
        numbering_(routine),
        bytes_(vector_bytes),
        registers_((vector_bytes == 64 ? 32 : 16) - spare_registers),
        unrolling_(std::clamp(registers_ / numbering_.count, 1, most_unrolling)) {
    // Under UBSan, a caller reads the bytes just before a function.
    nop(16);
    entry = getCurr<Generated*>();
    enter();
    broadcast(Access::one_for_all);
    Xbyak::Label row;
    L(row);
    broadcast(Access::one_for_each_row);
    along_row();
    for (std::size_t k = 0; k < routine.arguments.size(); ++k) {
      if (routine.arguments[k] == Access::one_for_all) continue;
      mov(r11, ptr[rsi + 8 * k]);
      add(ptr[rdi + 8 * k], r11);
    }
    dec(rdx);
    jnz(row, T_NEAR);
    leave_frame();
  }

  Generated* entry;

 private:
  using Access = Routine::Access;
  using Xmm = Xbyak::Xmm;

  static constexpr int spare_registers = 2, most_unrolling = 4;

  static std::size_t room_for(const Routine& routine) {
    return 256 + 64 * routine.arguments.size() +
           96 * (most_unrolling + 1) * routine.instructions.size();
  }

  bool is_double() const { return routine_.dtype == DType::f64; }
  Xbyak::Ymm vector(int number) const {
    return Xbyak::Ymm(number, bytes_ == 64 ? Xmm::ZMM : Xmm::YMM, 8 * bytes_);
  }
  Xbyak::Ymm spare(int which) const { return vector(registers_ + which); }
  /// The stack has a vector for each argument, one for the sign bit, and those that are spilled.
  Xbyak::Address on_stack(std::size_t slot) const { return ptr[rsp + slot * bytes_]; }
  std::size_t sign_slot() const { return routine_.arguments.size(); }
  Xbyak::Address spilled(int number) const {
    return on_stack(sign_slot() + 1 + number - registers_);
  }

  void enter() {
    endbr64();
    for (const Xbyak::Reg64& saved : {rbx, r12, r13, r14, r15, rbp}) push(saved);
    mov(rbp, rsp);
    const int slots =
        static_cast<int>(sign_slot()) + 1 + std::max(numbering_.count - registers_, 0);
    sub(rsp, slots * bytes_);
    and_(rsp, static_cast<std::uint32_t>(-bytes_));
    mov(rax, is_double() ? 0x8000'0000'0000'0000 : 0x8000'0000'8000'0000);
    mov(on_stack(sign_slot()), rax);
    vbroadcastsd(spare(0), on_stack(sign_slot()));
    vmovups(on_stack(sign_slot()), spare(0));
  }

  void leave_frame() {
    mov(rsp, rbp);
    for (const Xbyak::Reg64& saved : {rbp, r15, r14, r13, r12, rbx}) pop(saved);
    vzeroupper();
    ret();
  }

  void broadcast(Access access) {
    for (std::size_t k = 0; k < routine_.arguments.size(); ++k) {
      if (routine_.arguments[k] != access) continue;
      mov(r11, ptr[rdi + 8 * k]);
      is_double() ? vbroadcastsd(spare(0), ptr[r11]) : vbroadcastss(spare(0), ptr[r11]);
      vmovups(on_stack(k), spare(0));
    }
  }

  /// The register that holds the start of a contiguous argument's row, if it is among the first.
  std::optional<Xbyak::Reg64> row_register(std::size_t argument) const {
    const std::array kept{rbx, r8, r9, r10, r12, r13, r14, r15};
    const auto earlier =
        std::count(routine_.arguments.begin(),
                   routine_.arguments.begin() + std::ptrdiff_t(argument), Access::contiguous);
    return earlier < std::ssize(kept) ? std::optional(kept[earlier]) : std::nullopt;
  }

  /// `rax` is the offset in the row. The last vector overlaps the one before it.
  void along_row() {
    for (std::size_t k = 0; k < routine_.arguments.size(); ++k) {
      const auto kept = row_register(k);
      if (kept && routine_.arguments[k] == Access::contiguous) mov(*kept, ptr[rdi + 8 * k]);
    }
    xor_(eax, eax);
    Xbyak::Label several, check_several, one, done;
    if (unrolling_ > 1) {
      jmp(check_several, T_NEAR);
      L(several);
      vectors(unrolling_);
      L(check_several);
      lea(r11, ptr[rax + std::size_t(unrolling_) * bytes_]);
      cmp(r11, rcx);
      jle(several, T_NEAR);
      cmp(rax, rcx);
      jge(done, T_NEAR);
    }
    L(one);
    lea(r11, ptr[rcx - bytes_]);
    cmp(rax, r11);
    cmovg(rax, r11);
    vectors(1);
    cmp(rax, rcx);
    jl(one, T_NEAR);
    L(done);
  }

  /// Interleaves the work of `count` vectors, so that none waits for its own last result.
  void vectors(int count) {
    for (std::size_t i = 0; i < routine_.instructions.size(); ++i) {
      for (copy_ = 0; copy_ < count; ++copy_) {
        const Routine::Instruction& instruction = routine_.instructions[i];
        const int number = number_of(routine_.arguments.size() + i);
        const Xmm result = number < registers_ ? vector(number) : spare(0);
        compute(instruction, result);
        if (number >= registers_) vmovups(spilled(number), result);
        if (instruction.destination >= 0) vmovups(in_row(instruction.destination), result);
      }
    }
    add(rax, count * bytes_);
  }

  int number_of(std::size_t operand) const {
    return numbering_.numbers[operand - routine_.arguments.size()] * unrolling_ + copy_;
  }

  /// It may load `r11`, so the address must be used at once.
  Xbyak::Address in_row(std::size_t argument) {
    const auto kept = row_register(argument);
    if (!kept) mov(r11, ptr[rdi + 8 * argument]);
    return ptr[kept.value_or(r11) + rax + std::size_t(copy_) * bytes_];
  }

  /// Calls `use` with the register or the address of an operand.
  void with_operand(std::size_t operand, const auto& use) {
    if (operand < routine_.arguments.size())
      return use(routine_.arguments[operand] == Access::contiguous ? in_row(operand)
                                                                   : on_stack(operand));
    const int number = number_of(operand);
    number < registers_ ? use(vector(number)) : use(spilled(number));
  }

  Xmm in_register(std::size_t operand, const Xmm& otherwise) {
    if (operand >= routine_.arguments.size() && number_of(operand) < registers_)
      return vector(number_of(operand));
    with_operand(operand, [&](const Xbyak::Operand& source) { vmovups(otherwise, source); });
    return otherwise;
  }

  void compute(const Routine::Instruction& instruction, const Xmm& result) {
    const auto [first, second, third] = instruction.operands;
    const Xmm a = in_register(first, spare(0));
    switch (instruction.operation) {
      case Operation::negate: return vxorps(result, a, on_stack(sign_slot()));
      case Operation::abs:
        vmovups(spare(1), on_stack(sign_slot()));
        return vandnps(result, spare(1), a);
      case Operation::sqrt: return is_double() ? vsqrtpd(result, a) : vsqrtps(result, a);
      case Operation::choose: return choose(result, a, second, third);
      case Operation::fma: return multiply_add(result, a, second, third);
      default:
        return with_operand(
            second, [&](const Xbyak::Operand& b) { combine(instruction.operation, result, a, b); });
    }
  }

  void combine(Operation operation, const Xmm& result, const Xmm& a, const Xbyak::Operand& b) {
    switch (operation) {
      case Operation::add: return is_double() ? vaddpd(result, a, b) : vaddps(result, a, b);
      case Operation::subtract: return is_double() ? vsubpd(result, a, b) : vsubps(result, a, b);
      case Operation::multiply: return is_double() ? vmulpd(result, a, b) : vmulps(result, a, b);
      case Operation::divide: return is_double() ? vdivpd(result, a, b) : vdivps(result, a, b);
      case Operation::both: return vandps(result, a, b);
      case Operation::either: return vorps(result, a, b);
      // Of these predicates only the second holds for a NaN.
      case Operation::equal: return compare(0, result, a, b);
      case Operation::unequal: return compare(4, result, a, b);
      case Operation::less: return compare(1, result, a, b);
      default: return compare(2, result, a, b);
    }
  }

  void compare(std::uint8_t predicate, const Xmm& result, const Xmm& a, const Xbyak::Operand& b) {
    if (bytes_ == 32)
      return is_double() ? vcmppd(result, a, b, predicate) : vcmpps(result, a, b, predicate);
    is_double() ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
    is_double() ? vpmovm2q(result, k1) : vpmovm2d(result, k1);
  }

  /// The halves of a double's mask are alike, so the instructions for floats serve both.
  void choose(const Xmm& result, const Xmm& mask, std::size_t if_set, std::size_t if_clear) {
    const Xmm otherwise = in_register(if_clear, spare(1));
    with_operand(if_set, [&](const Xbyak::Operand& chosen) {
      if (bytes_ == 32) return vblendvps(result, otherwise, chosen, mask);
      vpmovd2m(k1, mask);
      vblendmps(result | k1, otherwise, chosen);
    });
  }

  void multiply_add(const Xmm& result, const Xmm& a, std::size_t factor, std::size_t term) {
    with_operand(term, [&](const Xbyak::Operand& c) { vmovups(spare(1), c); });
    with_operand(factor, [&](const Xbyak::Operand& b) {
      is_double() ? vfmadd231pd(spare(1), a, b) : vfmadd231ps(spare(1), a, b);
    });
    vmovups(result, spare(1));
  }

  Routine routine_;
  Numbering numbering_;
  int bytes_, registers_, unrolling_;
  /// Which of the interleaved vectors is being worked on.
  int copy_ = 0;
};

}  // namespace

std::shared_ptr<Generated> x86_loop(const Routine& routine, Size vector_bytes) try {
  const auto loop = std::make_shared<X86Loop>(routine, static_cast<int>(vector_bytes));
  loop->setProtectModeRE();
  return {loop, loop->entry};
} catch (const Xbyak::Error& error) {
  if (error != Xbyak::ERR_CANT_PROTECT && error != Xbyak::ERR_CANT_ALLOC) throw;
  return {};
}

}  // namespace spool::kernels::fused

#endif
