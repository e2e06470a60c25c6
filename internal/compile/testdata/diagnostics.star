"""Each bad_* function must be refused at the line whose comment matches the message."""

counts = maps.counter()
sizes = maps.hist()
table = unmade_hash(btf.u32, btf.struct("pair", {"small": btf.u8, "large": btf.u64}))
events = unmade_stream(btf.struct("event", {"pid": btf.u32, "comm": btf.string(16)}))
starts = maps.hash()
limit = unmade_var(btf.s64)
seen = []

def bad_member(ctx):
    return current.task.real_parnet  ### struct task_struct has no member real_parnet; did you mean real_parent\?

def bad_member_of_an_int(ctx):
    return ctx.arg0.pid  ### an int has no \.pid; if it is an address, give it a type: cast

def bad_void_pointer(ctx):
    return current.task.stack.pid  ### a void pointer leads to nothing with a type

def bad_attribute_of_current(ctx):
    return current.com  ### current has no \.com in a probe; did you mean comm

def bad_argument(ctx):
    return ctx.ret  ### has no ctx\.ret; a return value needs a kretprobe

def bad_second_parameter(ctx, fd):  ### a probe takes one argument, its context; read fd as ctx\.fd
    pass

def bad_while(ctx):
    while ctx.arg0:  ### use for i in range\(limit\) with break
        pass

def bad_true_division(ctx):
    return ctx.arg0 / 2  ### a probe has no floats; use //

def bad_float(ctx):
    return ctx.arg0 * 1e6  ### a probe has no floats; write 1000000

def bad_bool_as_int(ctx):
    return 1 + (ctx.arg0 > 1)  ### must be an int, not a bool; convert it with int\(\)

def bad_constant_width(ctx):
    return ctx.arg0 + (1 << 64)  ### does not fit in 64 bits

def bad_constant_division(ctx):
    return ctx.arg0 // 0  ### division by zero

def bad_types_on_two_paths(ctx):
    x = 1
    if ctx.arg0:
        x = "one"
    counts[x] += 1  ### x is a string on one path and an int on another

def bad_unassigned_on_a_path(ctx):
    if ctx.arg0:
        x = 1
    return x  ### x is not assigned on every path

def bad_running_total(ctx):
    total += 1  ### total is read before it is assigned.*maps\.var\(\)

def bad_type_change_in_a_loop(ctx):
    x = 0
    for i in range(ctx.arg0):
        counts[x] += 1
        x = current.comm  ### x is an int on one path and a string on another

def bad_map_chosen_at_run_time(ctx):
    (counts if ctx.arg0 else sizes).add(1)  ### use each one inside its own branch

def bad_append(ctx):
    seen.append(1)  ### cannot call list\.append; send the script what it needs

def bad_assignment_to_a_capture(ctx):
    seen[0] = 1  ### out of range|what it captures is a constant

def bad_environment_of_the_script(ctx):
    os.getenv("HOME")  ### a probe runs in the kernel, so it cannot call os\.getenv

def bad_use_of_the_wall_time(ctx):
    counts[time.now()] += 1  ### can only print it

def bad_sorted(ctx):
    sorted((ctx.arg0, 1))  ### can call sorted only on constants

def bad_recursion(ctx):
    def down(n):
        return down(n - 1) if n else 0  ### (?s)recursion must end on constants.*in down, called at

    down(ctx.arg0)

def needs_two(a, b):
    return a + b  ### (?s)must be an int, not a string.*in needs_two, called at \S*diagnostics\.star

def bad_type_in_a_callee(ctx):
    needs_two(1, current.comm)

def bad_missing_argument(ctx):
    needs_two(1)  ### needs_two is missing the argument b

def bad_keyword(ctx):
    needs_two(1, 2, c = 3)  ### needs_two has no parameter c

def bad_pointer_against_a_string(ctx):
    return ctx.arg0 == "dd"  ### an int is never equal to a string; read the string with str\(pointer\)

def bad_substring(ctx):
    return ctx.arg0 in current.comm  ### what is looked for in a string must be a string, not an int

def bad_long_substring(ctx):
    return "systemd-journald" in current.comm  ### the kernel keeps 15 bytes

def bad_slice(ctx):
    return bytes(ctx.arg0, 8)[:ctx.arg1]  ### can slice a string, or with constant bounds a tuple or

def bad_slice_step(ctx):
    return current.comm[::ctx.arg0]  ### the step of a slice must be a constant other than 0

def bad_exit_status(ctx):
    exit(1)  ### exit takes no status

def bad_comparison_of_structs(ctx):
    return table[1] == struct(small = 1)  ### a struct pair is never equal to a struct

def bad_formatted_key(ctx):
    counts["%d" % ctx.arg0] += 1  ### can only print it; store its parts as a tuple

def bad_format(ctx):
    printf("%d %d\n", ctx.arg0)  ### format

def bad_verb(ctx):
    printf("%d\n", current.comm)  ### %d

def bad_counter_read(ctx):
    return counts[1] + 1  ### a probe can only add to one; to read a value back, keep it in a maps\.hash

def bad_counter_assignment(ctx):
    counts[1] = 1  ### cannot be assigned; use \+=

def bad_histogram_increment(ctx):
    sizes[1] += 1  ### histograms take \.add\(value\)

def bad_key_shape(ctx):
    counts[1] += 1
    counts[1, 2] += 1  ### the key of this aggregation is an int, so it cannot take a tuple

def bad_key_range(ctx):
    table[-1].large = 1  ### this constant does not fit the key of this map \(u32\)

def bad_field(ctx):
    table[1].larg = 1  ### struct pair has no member larg; did you mean large\?

def bad_narrow_increment(ctx):
    table[1].small += 1  ### \+= needs an int of 4 or 8 bytes

def bad_racy_update(ctx):
    table[1].large *= 2  ### only \+=, -=, &=, \|= and \^= stay exact

def bad_assignment_to_a_copy(ctx):
    pair = table[1]
    pair.large = 1  ### what it reads is a copy

def bad_length_of_an_untyped_map(ctx):
    return len(starts)  ### nothing has given this map's keys a type

def bad_write_in_a_loop_over_a_map(ctx):
    for key in table:
        table[key + 1].large = 1  ### may pop its keys, but cannot write to it

def bad_variable_without_value(ctx):
    return ctx.arg0 > limit  ### read it as \.value

def bad_record_member(ctx):
    events.emit(pid = current.comm)  ### pid in this stream's record is an int, so it cannot take a string

def bad_helper(ctx):
    bpf.get_prandom_u23()  ### no helper or kfunc named get_prandom_u23; did you mean get_prandom_u32

def bad_helper_arguments(ctx):
    bpf.get_current_comm()  ### bpf\.get_current_comm takes 2 arguments

def bad_index(ctx):
    return (1, ctx.arg0)[2]  ### the index is out of range: there are 2 items

def bad_step(ctx):
    for i in range(0, 10, ctx.arg0):  ### the step of a range must be a constant
        pass

def bad_size(ctx):  ### needs more than 32 KiB
    texts = [str(ctx.arg0 + i, 4096) for i in range(9)]
    return any([text.startswith("/") for text in texts])

def bad_unrolling(ctx):
    return [ctx.arg0 for i in range(1000) for j in range(1000)]  ### too large once its calls are inlined

def bad_none_from_get(ctx):
    start = starts.get(ctx.arg0)
    return start == None  ### get and pop give zero for a missing key, never None; test `key in m`

def bad_none_from_pop_on_one_path(ctx):
    start = starts.pop(ctx.arg0, None) if ctx.arg1 else 1
    return start != None  ### get and pop give zero for a missing key

def bad_long_name(ctx):
    return current.comm in ["sh", "systemd-journald"]  ### "systemd-journald" never matches; use "systemd-journal"

def bad_long_prefix(ctx):
    return current.comm.startswith("systemd-journald")  ### the kernel keeps 15 bytes of a task's name

def bad_huge_repeat(ctx):
    return len("abcdefgh" * 1000000000000)  ### 1000000000000 elements need

def bad_reading_a_file(ctx):
    return btf.open("/sys/kernel/btf/vmlinux")["int"].size  ### it cannot call btf\.open

def bad_asking_the_kernel(ctx):
    btf.spec([btf.u32]).verify()  ### it cannot call btf\.spec\.verify

def bad_saving_a_file(ctx):
    btf.spec([btf.u32]).save("/dev/null")  ### it cannot call btf\.spec\.save

def bad_pure_call_on_a_run_time_value(ctx):
    return math.floor(ctx.arg0)  ### a probe can call math\.floor only on constants
