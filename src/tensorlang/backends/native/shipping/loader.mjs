// The loader of a WebAssembly module built by Tensorlang, for browsers and Node.
//
//   const context = (await load()).create();
//   const result = context.Predict(input);
//
// Tensors are flat and row-major. An entry with several outputs gives an object of them, by name.

const library = LIBRARY;

const ARRAYS = {
  bool: Uint8Array, int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  float16: Uint16Array, bfloat16: Uint16Array, float32: Float32Array, float64: Float64Array,
}; // the half types go as their bits
const PAGE = 65536;

/** The inputs and outputs of each entry: `{name, type, shape}`. */
export const entries = library.entries;

/** `source` is the module's URL or its bytes. `print` and `progress` are given each line of those. */
export async function load({
  source = new URL(library.file, import.meta.url), print = console.log, progress = console.error,
} = {}) {
  const freed = new Map(), sizes = new Map();
  const streams = [null, ...[print, progress].map((show) => ({ show, decoder: new TextDecoder(), line: "" }))];
  let running = null; // during a call, what `print` and `progress` have thrown
  const env = {
    calloc(count, each) {
      const size = (count >>> 0) * (each >>> 0);
      let address = freed.get(size)?.pop();
      if (address) return bytes(address, size).fill(0), address;
      try {
        address = memory.grow(Math.ceil(size / PAGE)) * PAGE;
      } catch {
        return 0;
      }
      sizes.set(address, size);
      return address;
    },
    free(address) {
      const size = sizes.get(address >>> 0);
      freed.set(size, [...(freed.get(size) ?? []), address >>> 0]);
    },
    write(number, address, count) {
      const stream = streams[number];
      const lines = (stream.line + stream.decoder.decode(bytes(address, count), { stream: true })).split("\n");
      stream.line = lines.pop();
      try {
        lines.forEach((line) => stream.show(line));
      } catch (error) {
        if (!running) throw error;
        running.push(error); // unwinding through the module would leave its stack and its context half changed
      }
      return count;
    },
  };
  const { exports } = (await WebAssembly.instantiate(await read(source), { env })).instance;
  const { memory } = exports;
  const bytes = (address, count) => new Uint8Array(memory.buffer, address >>> 0, count);
  if (exports.start) return exports;

  function failure(context) {
    const text = bytes(exports[`${library.prefix}_error`](context));
    return new Error(new TextDecoder().decode(text.subarray(0, text.indexOf(0))).replace(/^error: /, ""));
  }

  // Every call passes its tensors through one stretch of the module's memory.
  const room = (tensor) => Math.ceil((elements(tensor) * ARRAYS[tensor.type].BYTES_PER_ELEMENT) / 64) * 64;
  const total = (entry) => [...entry.inputs, ...entry.outputs].reduce((sum, tensor) => sum + room(tensor), 64);
  const staging = env.calloc(1, Math.max(...Object.values(entries).map(total)));
  if (!staging) throw new RangeError("out of memory for the inputs and outputs");

  function call(context, name, values) {
    const { symbol, inputs, outputs } = entries[name];
    if (!context) throw new Error("this context has been destroyed");
    if (running) throw new Error(`cannot call ${name} while another call of this module is running`);
    if (values.length !== inputs.length) {
      throw new TypeError(`${name} takes (${inputs.map((input) => input.name).join(", ")}), not ${values.length} inputs`);
    }
    let next = staging;
    const views = [...inputs, ...outputs].map((tensor) => {
      const view = new ARRAYS[tensor.type](memory.buffer, next, elements(tensor));
      next += room(tensor);
      return view;
    });
    inputs.forEach((input, i) => fill(views[i], values[i], input));
    const thrown = (running = []);
    try {
      if (exports[symbol](context, ...views.map((view) => view.byteOffset))) throw failure(context);
    } finally {
      running = null;
    }
    if (thrown.length) throw thrown[0];
    const results = views.slice(inputs.length).map((view) => view.slice());
    return outputs.length > 1 ? Object.fromEntries(outputs.map((output, i) => [output.name, results[i]])) : results[0];
  }

  return {
    /** A new context, with a method for each entry. It owns the variables that they update. */
    create() {
      let context = exports[`${library.prefix}_create`]();
      if (!context) throw failure(0);
      const methods = Object.keys(entries).map((name) => [name, (...values) => call(context, name, values)]);
      const destroy = () => {
        exports[`${library.prefix}_destroy`](context);
        context = 0;
      };
      return { ...Object.fromEntries(methods), destroy };
    },
  };
}

const elements = (tensor) => tensor.shape.reduce((product, size) => product * size, 1);

/** Copies an input in. A typed array would take anything, and wrap it or make it NaN without a word. */
function fill(view, value, { name, type, shape }) {
  const numbers = ArrayBuffer.isView(value) ? value : [value].flat(Infinity);
  const so = (what) => `${name} is ${type}<${shape.join(", ")}>, so it ${what}`;
  if (numbers.length !== view.length) throw new RangeError(so(`needs ${view.length} numbers, not ${numbers.length}`));
  if (numbers instanceof view.constructor && type !== "bool") return view.set(numbers);
  if (type.endsWith("float16")) throw new TypeError(so("needs its bits in a Uint16Array"));
  const float = type.startsWith("float"), big = type.endsWith("int64");
  for (let i = 0; i < view.length; i++) {
    const number = numbers[i], kind = typeof number;
    const valid = kind === "bigint" || kind === "boolean" || (kind === "number" && (float || Number.isInteger(number)));
    if (valid) view[i] = big ? BigInt(number) : Number(number);
    if (!valid || (!float && view[i] != number) || (type === "bool" && number > 1)) {
      throw new RangeError(so(`cannot hold ${kind === "string" ? JSON.stringify(number) : String(number)}`));
    }
  }
}

async function read(source) {
  if (typeof source !== "string" && !(source instanceof URL)) return source;
  const url = new URL(source, import.meta.url);
  if (url.protocol === "file:") return (await import("node:fs/promises")).readFile(url);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: ${response.status} ${response.statusText}`);
  return response.arrayBuffer();
}
