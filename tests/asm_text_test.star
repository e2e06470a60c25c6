"""Assembly as text: by hand, from listings, from the verifier's log and from llvm-objdump."""

FEATURES = "tests/testdata/elf/features.bpf.o"

def raw(code):
    return program(code, "rawtracepoint")

def encoded(code):
    return [ins.bytes for ins in code if ins.op != "label"]

def test_labels_functions_and_comments():
    prog = raw(asm.parse("""
        R1 = *(u64 *)(r1 + 0)  # the argument
        call twice             // a label that is called starts a function
        if r0 > 10 goto +1     ; a distance
        r0 += 0x64
    out: exit
    twice:
        r0 = r1
        r0 <<= 1
        exit
    """))
    assert.eq(([prog.run([n]) for n in [3, 21]], prog.funcs), ([106, 42], ["main", "twice"]))

def test_fragments_go_into_a_list():
    clamp = lambda: asm.parse("if r0 <= 9 goto +1\nr0 = 9")
    prog = raw([asm.ldx(R0, R1, 0), clamp(), asm.mul(R0, 2), clamp(), asm.exit()])
    assert.eq([prog.run([n]) for n in [2, 7, 70]], [4, 9, 9])

def test_each_instruction_carries_its_line():
    code = asm.parse("r0 = 1\n\n  r0 += r2\nexit", file = "add.s")
    assert.eq([(ins.source.line, ins.source.column) for ins in code], [(1, 1), (3, 3), (4, 1)])
    assert.fails(lambda: raw(code), r"add.s:3:3: the verifier refused.*R2.*\n +r0 \+= r2")

def test_immediates_bytes_and_helpers_by_number():
    assert.eq(asm.mov(R1, -2).bytes, b"\xb7\x01\x00\x00\xfe\xff\xff\xff")
    assert.eq(asm.atomic("xchg", R1, 8, R2).bytes, b"\xdb\x21\x08\x00\xe1\x00\x00\x00")
    code = [asm.mov32(R1, 0xffffffff), asm.mov(R1, 1 << 40), asm.call("ktime_get_ns"), asm.label("a")]
    assert.eq([(ins.imm, len(ins.bytes)) for ins in code], [(-1, 8), (1 << 40, 16), (5, 8), (None, 0)])
    assert.eq(raw([asm.call(8), asm.exit()]).run(cpu = kernel.cpus[-1]), kernel.cpus[-1])
    assert.eq(asm.call(8).target, "bpf_get_smp_processor_id")
    assert.fails(lambda: asm.call(0), "no helper has the number 0")

def test_mistakes():
    for text, message in {
        "r0 = 0\nmov r0, 1": "<asm>:2:1: this is no instruction",
        "r11 = 0": "no register r11",
        "r1 &= 0xffffffff": "extends their sign",
        "w1 = 0x100000000": "does not fit in 32 bits",
        "r1 = 0x10000000000000000": "does not fit in 64 bits",
        "r1 += w2": "differ in width",
        "r1 = -r2": "works in place",
        "r1 = *(u24 *)(r2 + 0)": "no type u24",
        "r1 = *(u8 *)(r2 + 40000)": "offset 40000 is out of range",
        "goto +40000": "does not fit in this jump",
        "r2 = subprog[step]": "no function step",
        "0: (b7) r0 = 0\n0: (b7) r0 = 1": "line 1 has another instruction 0",
        "goto +5\nexit": "no instruction of the text starts at the distance",
        "goto nowhere\nexit": 'unknown label "nowhere"',
        "r1 = map[sizes]\nexit": r'maps = \{"sizes": ...\}',
    }.items():
        assert.fails(lambda: raw(asm.parse(text)), message)

def test_the_listing_of_a_compiled_function():
    counts, seen = maps.counter(), maps.hash()

    def probe(ctx):
        for i in range(ctx.arg0):
            counts[i % 2] += 1
        seen[ctx.arg0] = current.comm

    first = raw(probe)
    code = asm.parse(first.disassemble(), maps = first)
    assert.eq(encoded(code), encoded(first.instructions))
    raw(code).run([5])
    assert.eq((dict(counts.items()), seen.keys()), ({0: 3, 1: 2}, [5]))

def test_the_log_of_a_refused_program():
    total, table = maps.var(0), maps.array(value = btf.u64, name = "table")
    double = asm.func("double_it", [asm.mov(R0, R1), asm.add(R0, R0), asm.exit()], params = {"x": btf.u64})
    main = asm.func("main", [
        asm.ldx(R1, R1, 0),
        asm.call(double),
        asm.map_value(R1, total),
        asm.atomic("add", R1, 0, R0, fetch = True),
        asm.map(R1, table),
        asm.mov(R6, 1 << 40),
        asm.call("get_smp_processor_id"),
        asm.mov(R0, R5),
        asm.exit(),
    ])
    log = catch(lambda: raw(main))[1].log
    code = asm.parse(log)
    assert.eq([ins.op for ins in code if ins.op.startswith("map")], ["map_value", "map"])
    assert.eq(encoded(code)[2:8], encoded(main.instructions)[2:8])
    assert.fails(lambda: raw(code), "leads to instruction 11, which the text lacks")

    # The log of an older kernel has a map's address and not its name.
    names = [str(ins).split("[")[1].split("]")[0] for ins in code if ins.op.startswith("map")]
    mended = log.replace("r0 = r5", "r0 = 7\n11: (95) exit")
    assert.eq(raw(asm.parse(mended, maps = dict(zip(names, [total, table])))).run([21]), 7)
    assert.eq(total.value, 42)

def test_llvm_objdump():
    text = run(["llvm-objdump", "-dr", FEATURES], capture = True).stdout
    variables = {"offset": maps.var(-5), "factor": maps.var(2)}
    compute = raw(asm.parse(text, maps = variables, entry = "compute"))
    assert.eq((compute.run([3, 5]), compute.funcs), (-5 + 10 + 6, ["compute", "add_index", "scale"]))
    assert.fails(lambda: raw(asm.parse(text)), "has the programs compute, emit, .*entry")
    assert.fails(lambda: raw(asm.parse(text, entry = "compute")), 'maps = {"offset"')
    bare = run(["llvm-objdump", "-d", FEATURES], capture = True).stdout
    assert.fails(lambda: raw(asm.parse(bare, entry = "compute")), "use llvm-objdump -dr")
