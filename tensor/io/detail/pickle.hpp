#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include <spool/tensor/io/detail/input.hpp>

/// Python's pickles, read as data. A call is only written down, and nothing is ever looked up or
/// run.
namespace spool::detail::pickle {

struct Object;

/// An integer, or an object, or neither: a float, None, or something else of no interest.
struct Value {
  Size integer() const;

  Object* object = nullptr;
  std::optional<Size> number = {};
};

struct Object {
  enum class Kind : std::uint8_t {
    text,
    /// A tuple or a list, whose `parts` are its elements.
    sequence,
    dictionary,
    /// A class or a function, whose `text` is as `torch.FloatStorage`.
    name,
    /// Its `parts` are what is called, its arguments, and perhaps a state.
    call,
    /// Its one part is a reference to something outside the pickle.
    persistent,
  };

  Kind kind;
  std::string text = {};
  std::vector<Value> parts = {};
  /// Keys and values by turns, of a dictionary or of a call that makes one.
  std::vector<Value> items = {};
};

/// These give nothing for a value of another kind.
std::string_view text_of(const Value& value, Object::Kind kind = Object::Kind::text);
std::span<const Value> elements_of(const Value& value);

/// Reads pickles that follow each other. Their objects live as long as this does.
class Reader {
 public:
  explicit Reader(Input& input) : input_(input) {}

  Value next();
  /// How many bytes it has taken from the input, and not used.
  std::size_t unused() const { return buffer_.size() - position_; }
  /// The references to things outside the pickles so far.
  const std::vector<Value>& persistent() const { return persistent_; }
  /// How many it has read.
  Size opcodes() const { return opcodes_; }

 private:
  /// Returns false at the end of a pickle.
  bool step();
  bool step_on_data(unsigned char opcode);
  bool step_on_containers(unsigned char opcode);
  bool step_on_calls(unsigned char opcode);

  std::string_view bytes(std::size_t count);
  std::uint64_t unsigned_of(int count);
  std::string line();
  void skip(std::uint64_t count);
  void push_text(std::uint64_t length);
  void push_long(std::uint64_t length);
  void push(Object object);
  Value& top();
  Value pop();
  std::vector<Value> pop_last(std::size_t count);
  std::vector<Value> pop_to_mark();
  void add_items(const std::vector<Value>& items);
  void append(const std::vector<Value>& elements);
  void recall(std::uint64_t key);

  Input& input_;
  std::string buffer_;
  std::size_t position_ = 0;
  Size opcodes_ = 0, text_bytes_ = 0;
  std::deque<Object> objects_;
  std::vector<Value> stack_, persistent_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, Value> memo_;
};

}  // namespace spool::detail::pickle
