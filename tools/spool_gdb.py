"""Makes gdb show spool's Tensor, Parameter, Buffer, Shape and Device. Load it with `source`.

It only reads memory, so it is safe on a core dump and on a variable that is not yet initialised.
The library says where its fields are, in `spool_layout`.
"""

import itertools
import math
import struct
from collections.abc import Callable, Iterator

import gdb
import gdb.types

BATCH = 1
VALUES_SHOWN = 8
MAX_RANK = 10
# In the order of spool::DType, each with its format for `struct`.
DTYPES = [("f32", "f"), ("f64", "d"), ("i64", "q"), ("boolean", "?"), ("bf16", "H"), ("f16", "e")]
UNREADABLE = (gdb.error, ValueError, IndexError, OverflowError)


def read(address: int, code: str = "Q") -> int:
    memory = gdb.selected_inferior().read_memory(address, struct.calcsize(code))
    value: int = struct.unpack(code, memory)[0]
    return value


def text_at(address: int) -> str:
    text: str = gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string(errors="replace")
    return text if text.isprintable() else ascii(text)


def layout() -> dict[str, int]:
    address = int(gdb.parse_and_eval("(unsigned long) &spool_layout"))
    fields = {}
    while name := text_at(address):
        fields[name] = read(address + 24)
        address += 32
    return fields


def checked_rank(rank: int) -> int:
    if not 0 <= rank <= MAX_RANK:
        raise ValueError("no shape")
    return rank


def shape_text(sizes: list[int]) -> str:
    """A width that is yet to be inferred is hugely negative."""
    return "[" + ", ".join("?" if size < -(2**14) else str(size) for size in sizes) + "]"


class Reader:
    """Describes the objects at addresses in the program."""

    def __init__(self) -> None:
        self.at = layout()

    def sizes(self, shape: int) -> list[int]:
        return [read(shape + 8 * (1 + axis), "q") for axis in range(checked_rank(read(shape)))]

    def device(self, backend: int) -> str:
        # A std::string starts with a pointer to its text.
        return text_at(read(backend + self.at["Backend.name"])) if backend else "cpu"

    def elements(self, array: int, sizes: list[int], dtype: int) -> Iterator[str]:
        name, code = DTYPES[dtype]
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        if read(array + self.at["Array.base"]):
            strides = self.sizes(array + self.at["Array.end"] + self.at["Placement.strides"])
        data = read(array + self.at["Array.data"])
        for index in itertools.product(*(range(min(size, VALUES_SHOWN)) for size in sizes)):
            position = sum(i * stride for i, stride in zip(index, strides, strict=True))
            value = read(data + position * struct.calcsize(code), code)
            if name == "bf16":
                value = struct.unpack("f", struct.pack("I", value << 16))[0]
            yield f"{value:.6g}" if isinstance(value, float) else str(value).lower()

    def array(self, array: int) -> str:
        dtype = read(array + self.at["Array.dtype"], "B")
        sizes = self.sizes(array + self.at["Array.shape"])
        form = DTYPES[dtype][0] + shape_text(sizes)
        if read(array + self.at["Array.data"]):
            values = list(itertools.islice(self.elements(array, sizes, dtype), VALUES_SHOWN))
            more = ["..."] if math.prod(sizes) > len(values) else []
            return f"{form} on cpu = {{{', '.join(values + more)}}}"
        storage = read((read(array + self.at["Array.base"]) or array) + self.at["Array.end"])
        device = self.device(read(storage + self.at["Storage.device"]))
        if read(storage + self.at["Storage.kind"], "B") == BATCH:
            return f"{form} on {device}, one example under vmap"
        return f"{form} on {device} (spool-print fetches its values)"

    def place(self, entry: int) -> str:
        file, line = read(entry + self.at["Entry.file"]), read(entry + self.at["Entry.line"], "i")
        return f"{text_at(file)}:{line}"

    def tensor(self, array: int, entry: int) -> str:
        if not array:
            return "undefined"
        if not entry:
            return self.array(array) + ", untracked"
        op = text_at(read(entry + self.at["Entry.op"]))
        return f"{self.array(array)}, from {op} ({self.place(entry)})"

    def cell(self, cell: int) -> str:
        if not cell:
            return "absent"
        array, leaf = read(cell + self.at["Cell.value"]), read(cell + self.at["Cell.leaf"])
        if array:
            text = self.array(array)
        else:
            dtype = DTYPES[read(cell + self.at["Cell.dtype"], "B")][0]
            sizes = shape_text(self.sizes(cell + self.at["Cell.shape"]))
            device = self.device(read(cell + self.at["Cell.device"]))
            text = f"{dtype}{sizes} on {device}, with no value yet"
        return f"{text}, made at {self.place(leaf)}" if leaf else text


def describe_tensor(value: gdb.Value) -> str:
    array, entry = (int(value[field]["object_"]) for field in ("array_", "link_"))
    return "Tensor " + Reader().tensor(array, entry)


def cell_in(handle: gdb.Value) -> int:
    return int(handle["cell_"]["_M_ptr"])


def describe_shape(value: gdb.Value) -> str:
    sizes = value["sizes_"]["_M_elems"]
    return shape_text([int(sizes[axis]) for axis in range(checked_rank(int(value["rank_"])))])


DESCRIBERS: dict[str | None, Callable[[gdb.Value], str]] = {
    "spool::Tensor": describe_tensor,
    "spool::Parameter": lambda value: "Parameter " + Reader().cell(cell_in(value)),
    "spool::nn::Buffer": lambda value: "Buffer " + Reader().cell(cell_in(value)),
    "spool::Shape": describe_shape,
    "spool::Device": lambda value: Reader().device(int(value["backend_"])),
}


def type_of(value: gdb.Value) -> str | None:
    name: str | None = gdb.types.get_basic_type(value.type).tag
    return name


def referent(value: gdb.Value) -> gdb.Value:
    is_reference = value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
    return value.referenced_value() if is_reference else value


class Printer:
    def __init__(self, value: gdb.Value) -> None:
        self.value = value

    def to_string(self) -> str:
        try:
            return DESCRIBERS[type_of(self.value)](referent(self.value))
        except UNREADABLE:
            return f"<{type_of(self.value)}: not initialised, or optimised out>"


class PrintCommand(gdb.Command):  # type: ignore[misc]
    """Print a Tensor, Parameter or Buffer as << does, from any device: spool-print EXPRESSION.

    It runs code in the program, and so needs a live one that is not inside a call to spool."""

    def __init__(self) -> None:
        super().__init__("spool-print", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        value = referent(gdb.parse_and_eval(argument))
        if type_of(value) == "spool::Tensor" and value.address is not None:
            address = int(value.address)
        elif type_of(value) in ("spool::Parameter", "spool::nn::Buffer"):
            if not cell_in(value):
                raise gdb.GdbError(f"{argument} is absent")
            address = cell_in(value) + layout()["Cell.value"]
        else:
            raise gdb.GdbError(f"{argument} is no Tensor, Parameter or Buffer in memory")
        call = f"((char *(*)(unsigned long)) spool_print)({address})"
        gdb.write(gdb.parse_and_eval(call).string(errors="replace") + "\n")


def find_printer(value: gdb.Value) -> Printer | None:
    return Printer(value) if type_of(value) in DESCRIBERS else None


gdb.pretty_printers.append(find_printer)
PrintCommand()
