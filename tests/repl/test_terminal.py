"""The REPL and the debugger as a person sees them."""

TENSORLANG = ("-m", "tensorlang")
CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"


def test_entries_editing_and_history(terminal):
    repl = terminal(*TENSORLANG)
    repl.until(">>>")
    repl.type("weights = [1.5, 2]\r", "weights float32<2> = [1.5, 2.0]\n>>>")
    repl.type("^ * 2\r", "float32<2> = [3.0, 4.0]\n>>>")
    repl.type("func twice(x) {\remit 2 * x\r}\r", ">>> func twice(x) {\n...   emit 2 * x\n... }\nfunc twice(x)\n>>>")
    row = repl.screen.buffer[repl.text.split("\n").index(">>> func twice(x) {")]
    assert (row[4].fg, row[15].fg) == ("magenta", "default")
    repl.type("twice(wei\t", "twice(weights")
    repl.type(").cumulativeS\t", "twice(weights).cumulativeSum")
    repl.type("(alongAxis: 0)\r", "float32<2> = [3.0, 7.0]\n>>>")
    repl.type(":ty\t", ">>> :type")
    repl.type(" weights\r", ":type weights\nfloat32<2>\n>>>")
    repl.type("weights\x1b\r-> twice\r", "... -> twice\nfloat32<2> = [3.0, 4.0]\n>>>")
    repl.type("(1 +\r\r\r", lambda text: "error:" in text and text.endswith(">>>"))
    repl.type("40 + 2\r", "int32<> = 42\n>>>")
    repl.process.send(CTRL_D)
    assert repl.status() == 0

    again = terminal(*TENSORLANG, "repl")
    again.type("", ">>>")
    again.type(UP, ">>> 40 + 2")


def test_ctrl_c_loses_nothing(terminal):
    repl = terminal(*TENSORLANG, "repl")
    repl.until(">>>")
    repl.type("x = 7\r", "x int32<> = 7\n>>>")
    repl.type("x = 8", ">>> x = 8")
    repl.type(CTRL_C, ">>> x = 8\n>>>")
    forever = "x = for n = 0.0; n >= 0 { if n == 0 { progress(0, 9) }; emit n = sin(n) + 2 }\r"
    repl.type(forever, lambda text: "1/9" in text)
    repl.type(CTRL_C, "\ninterrupted\n>>>")
    repl.type("x\r", ">>> x\nint32<> = 7\n>>>")


def test_a_breakpoint_in_a_compiled_loop(terminal, tmp_path):
    (tmp_path / "a.tl").write_text(
        "r = for i in 0..3; total = 10 {\n  breakpoint()\n  emit total = total + i\n}\nprint(r)"
    )
    run = terminal(*TENSORLANG, "run", "a.tl")
    run.until("^^^^^^^^^^^^\ndebug>")
    run.type(":continue\r", lambda text: text.count("debug>") == 2)
    run.type("tot\t", "debug> total")
    run.type(" + i\r", "int32<> = 11\ndebug>")
    run.process.send(CTRL_D)
    assert run.status() == 0
    assert run.text.endswith("without stopping again\n13")


def test_the_prompt_comes_before_the_compiler(terminal):
    watch = """if True:
        import sys, tensorlang.cli, tensorlang.repl.loop as loop
        loop._console = lambda *_: print("heavy:", sorted({"numpy", "tensorlang.ir"} & set(sys.modules)), end=".\\n")
        tensorlang.cli.main([])
    """
    repl = terminal("-c", watch)
    repl.until(lambda text: "heavy:" in text)
    repl.until(lambda text: "]." in text)
    assert "heavy: []" in repl.text


def test_a_breakpoint_under_an_event_loop(terminal):
    script = """if True:
        import asyncio, tensorlang
        async def main(): tensorlang.compile("x = 20; breakpoint()")
        asyncio.run(main())
    """
    run = terminal("-c", script)
    run.until("debug>")
    run.type("x + 1\r", "int32<> = 21\ndebug>")
    run.process.send(":continue\r")
    assert run.status() == 0
