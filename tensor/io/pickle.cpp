// The opcodes are described in Python's pickletools module.

#include <spool/tensor/io/detail/pickle.hpp>

namespace spool::detail::pickle {
namespace {

using enum Object::Kind;

constexpr Size most_opcodes = Size{1} << 24;
constexpr std::size_t most_objects = std::size_t{1} << 22;
/// A longer string is no name, and is passed over.
constexpr std::size_t longest_text = std::size_t{1} << 16;
constexpr Size most_text = Size{1} << 28;

}  // namespace

Size Value::integer() const {
  if (!number) fail("its pickle has something else where an integer belongs");
  return *number;
}

std::string_view text_of(const Value& value, Object::Kind kind) {
  return value.object != nullptr && value.object->kind == kind ? value.object->text
                                                               : std::string_view();
}

std::span<const Value> elements_of(const Value& value) {
  return value.object != nullptr && value.object->kind == sequence ? value.object->parts
                                                                   : std::span<const Value>();
}

Value Reader::next() {
  stack_.clear();
  marks_.clear();
  memo_.clear();
  while (step()) {
    if (++opcodes_ > most_opcodes) fail("its pickle is past the limit of {} opcodes", most_opcodes);
  }
  return pop();
}

bool Reader::step() {
  const auto opcode = static_cast<unsigned char>(bytes(1)[0]);
  switch (opcode) {
    case '.': return false;
    case 0x80:
      if (const auto protocol = unsigned_of(1); protocol > 5)
        fail("its pickle has protocol {}, but spool reads 2 to 5", protocol);
      break;
    case 0x95: skip(8); break;  // A frame only groups opcodes.
    case '(': marks_.push_back(stack_.size()); break;
    case '0':
      !marks_.empty() && marks_.back() == stack_.size() ? marks_.pop_back() : void(pop());
      break;
    case '1': pop_to_mark(); break;
    case '2': stack_.push_back(Value(top())); break;
    case 'q': memo_[unsigned_of(1)] = top(); break;
    case 'r': memo_[unsigned_of(4)] = top(); break;
    case 0x94: memo_.insert_or_assign(memo_.size(), top()); break;
    case 'h': recall(unsigned_of(1)); break;
    case 'j': recall(unsigned_of(4)); break;
    default:
      if (step_on_data(opcode) || step_on_containers(opcode) || step_on_calls(opcode)) break;
      fail("its pickle is damaged, or older than protocol 2: it has the opcode {:#04x}", opcode);
  }
  return true;
}

bool Reader::step_on_data(unsigned char opcode) {
  const auto push_integer = [&](Size value) { stack_.push_back({nullptr, value}); };
  const auto pass_over = [&](std::uint64_t count) {
    skip(count);
    stack_.emplace_back();
  };
  switch (opcode) {
    case 'K': push_integer(static_cast<Size>(unsigned_of(1))); break;
    case 'M': push_integer(static_cast<Size>(unsigned_of(2))); break;
    case 'J': push_integer(static_cast<std::int32_t>(unsigned_of(4))); break;
    case 'I':
    case 'L': push_integer(std::strtoll(line().c_str(), nullptr, 10)); break;
    case 0x88: push_integer(1); break;
    case 0x89: push_integer(0); break;
    case 0x8a: push_long(unsigned_of(1)); break;
    case 0x8b: push_long(unsigned_of(4)); break;
    case 'U':
    case 0x8c: push_text(unsigned_of(1)); break;
    case 'T':
    case 'X': push_text(unsigned_of(4)); break;
    case 0x8d: push_text(unsigned_of(8)); break;
    case 'N':
    case 0x8f: pass_over(0); break;  // None, and an empty set.
    case 'G': pass_over(8); break;
    case 'C': pass_over(unsigned_of(1)); break;
    case 'B': pass_over(unsigned_of(4)); break;
    case 0x8e:
    case 0x96: pass_over(unsigned_of(8)); break;
    case 0x82: pass_over(1); break;  // These three name a class by a number.
    case 0x83: pass_over(2); break;
    case 0x84: pass_over(4); break;
    default: return false;
  }
  return true;
}

bool Reader::step_on_containers(unsigned char opcode) {
  switch (opcode) {
    case ')':
    case ']': push({sequence}); break;
    case 0x85:
    case 0x86:
    case 0x87: push({sequence, {}, pop_last(opcode - 0x84)}); break;
    case 't':
    case 'l': push({sequence, {}, pop_to_mark()}); break;
    case 'a': append(pop_last(1)); break;
    case 'e': append(pop_to_mark()); break;
    case '}': push({dictionary}); break;
    case 's': add_items(pop_last(2)); break;
    case 'u': add_items(pop_to_mark()); break;
    case 0x90: pop_to_mark(); break;  // The members of a set.
    case 0x91:
      pop_to_mark();
      stack_.emplace_back();
      break;
    default: return false;
  }
  return true;
}

bool Reader::step_on_calls(unsigned char opcode) {
  switch (opcode) {
    case 'c': {
      const std::string home = line();
      push({name, home + '.' + line()});
      break;
    }
    case 0x93: {
      const std::vector<Value> words = pop_last(2);
      push({name, fmt::format("{}.{}", text_of(words[0]), text_of(words[1]))});
      break;
    }
    case 0x92: pop(); [[fallthrough]];  // Its keyword arguments.
    case 0x81:
    case 'R': push({call, {}, pop_last(2)}); break;
    case 'o':
      pop_to_mark();
      stack_.emplace_back();
      break;
    case 'b': {
      const Value state = pop();
      if (Object* target = top().object; target != nullptr && target->kind == call)
        target->parts.push_back(state);
      break;
    }
    case 'Q':
      push({Object::Kind::persistent, {}, pop_last(1)});
      persistent_.push_back(top());
      break;
    default: return false;
  }
  return true;
}

std::string_view Reader::bytes(std::size_t count) {
  if (unused() < count) {
    buffer_.erase(0, std::exchange(position_, 0));
    const std::size_t held = buffer_.size();
    if (count - held > input_.remaining()) fail("it is cut short, in the middle of its pickle");
    buffer_.resize(held + std::min<std::uint64_t>(longest_text, input_.remaining()));
    input_.read(std::span(buffer_).subspan(held));
  }
  return std::string_view(buffer_).substr(std::exchange(position_, position_ + count), count);
}

std::uint64_t Reader::unsigned_of(int count) {
  const char* start = bytes(count).begin();
  return integer_at(start, count, std::endian::little);
}

std::string Reader::line() {
  std::string word;
  for (char c = 0; (c = bytes(1)[0]) != '\n'; word += c) {
    if (word.size() == longest_text) fail("its pickle is damaged: a name does not end");
  }
  return word;
}

void Reader::skip(std::uint64_t count) {
  while (count > 0) count -= bytes(std::min<std::uint64_t>(count, longest_text)).size();
}

void Reader::push_text(std::uint64_t length) {
  if (length <= longest_text) return push({text, std::string(bytes(length))});
  skip(length);
  stack_.emplace_back();
}

void Reader::push_long(std::uint64_t length) {
  stack_.emplace_back();
  if (length > 8) return skip(length);
  const int spare = 64 - 8 * static_cast<int>(length);
  top().number =
      length == 0 ? 0 : static_cast<Size>(unsigned_of(static_cast<int>(length)) << spare) >> spare;
}

void Reader::push(Object object) {
  text_bytes_ += std::ssize(object.text);
  if (objects_.size() == most_objects || text_bytes_ > most_text)
    fail("its pickle is past the limit of {} objects, or of {} MiB of text", most_objects,
         most_text >> 20);
  stack_.push_back({&objects_.emplace_back(std::move(object))});
}

Value& Reader::top() {
  if (stack_.size() <= (marks_.empty() ? 0 : marks_.back()))
    fail("its pickle is damaged: an opcode lacks its operand");
  return stack_.back();
}

Value Reader::pop() {
  const Value value = top();
  stack_.pop_back();
  return value;
}

std::vector<Value> Reader::pop_last(std::size_t count) {
  std::vector<Value> values(count);
  while (count > 0) values[--count] = pop();
  return values;
}

std::vector<Value> Reader::pop_to_mark() {
  if (marks_.empty()) fail("its pickle is damaged: an opcode lacks its mark");
  std::vector<Value> values = pop_last(stack_.size() - marks_.back());
  marks_.pop_back();
  return values;
}

void Reader::add_items(const std::vector<Value>& items) {
  if (items.size() % 2 != 0) fail("its pickle is damaged: a key has no value");
  if (Object* target = top().object)
    target->items.insert(target->items.end(), items.begin(), items.end());
}

void Reader::append(const std::vector<Value>& elements) {
  Object* target = top().object;
  if (target == nullptr) return;
  if (target->kind == sequence) {
    target->parts.insert(target->parts.end(), elements.begin(), elements.end());
  } else {
    for (const Value& element : elements) add_items({Value(), element});
  }
}

void Reader::recall(std::uint64_t key) {
  const auto found = memo_.find(key);
  if (found == memo_.end())
    fail("its pickle is damaged: it refers to an object that it has not made");
  stack_.push_back(found->second);
}

}  // namespace spool::detail::pickle
