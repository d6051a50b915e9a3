"""The instruction forms to record. Those that the GPU's assembler rejects are omitted from the recording."""
import itertools
import re

from values import get_bit_width

INT = "u16,s16,u32,s32,u64,s64"
ANY_INT = "u8,s8," + INT
BITS = "b16,b32,b64"
HALF = "f16,bf16,f16x2,bf16x2"
FLOAT = "f32,f64," + HALF
SCALAR = "f16,bf16,f32,f64"
ROUND, INTEGER_ROUND, FTZ = "{,.rn,.rz,.rm,.rp}", "{.rni,.rzi,.rmi,.rpi}", "{,.ftz}"
COMPARISONS = "eq,ne,lt,le,gt,ge"
FLOAT_COMPARISONS = COMPARISONS + ",equ,neu,ltu,leu,gtu,geu,num,nan"
SIGNS = "{u32,s32}"

# Braces list alternatives. `T` and `U` are the first and second types in brackets, and `W` is twice `T`.
# `T:1` is operand 1 as a register of that type, and number 0 is the result.
# `<>` and `()` stand for a vector's and an address's brackets. Operands after ` # ` only get a type.
FORMS = f"""
{{add,sub,mul.lo,mul.hi,div,rem,min,max}}.[{INT}] T:0, T:1, T:2
{{add.sat,sub.sat,min.relu,max.relu,add,min,max}}.[s32,u16x2,s16x2] T:0, T:1, T:2
{{abs,neg}}.[s16,s32,s64] T:0, T:1
{{mad.lo,mad.hi,mad.hi.sat,sad,mad24.lo,mad24.hi,mad24.hi.sat}}.[{INT}] T:0, T:1, T:2, T:3
mul24.{{lo,hi}}.[u32,s32] T:0, T:1, T:2
mul.wide.[u16,s16,u32,s32] W:0, T:1, T:2
mad.wide.[u16,s16,u32,s32] W:0, T:1, T:2, W:3
{{add,sub}}.cc.[u32,s32,u64] T:5, T:3, T:4; {{addc,subc}}.cc.T T:0, T:1, T:2; addc.u32 r6, 0, 0; setp.ne.u32 p0, r6, 0
mad.{{lo,hi}}.cc.[u32,s32,u64,s64] T:5, T:1, T:2, T:3; madc.{{lo,hi}}.cc.T T:0, T:1, T:4, T:5; addc.u32 r6, 0, 0; setp.ne.u32 p0, r6, 0
{{dp4a,dp2a.lo,dp2a.hi}}.{SIGNS}.{SIGNS} r0, u32:1, u32:2, u32:3
{{and,or,xor}}.[pred,{BITS}] T:0, T:1, T:2
{{not,cnot,brev,mov}}.[pred,{BITS}] T:0, T:1
{{popc,clz,bfind,bfind.shiftamt}}.[b32,b64,u32,s32,u64,s64] r0, T:1
{{shl,shr}}.[{BITS},{INT}] T:0, T:1, count:2
shf.{{l,r}}.{{wrap,clamp}}.b32 r0, u32:1, u32:2, count:3
prmt.b32{{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}} r0, u32:1, u32:2, u32:3
lop3.b32 r0, u32:1, u32:2, u32:3, {{0x96,0xca,0x1e,0x80}}
lop3.{{and,or}}.b32 r0|p0, u32:1, u32:2, u32:3, 0x40, pred:4
bfe.[u32,s32,u64,s64] T:0, T:1, count:2, count:3
bfi.[b32,b64] T:0, T:1, T:2, count:3, count:4
bmsk.{{wrap,clamp}}.b32 r0, count:1, count:2
szext.{{wrap,clamp}}.{SIGNS} r0, u32:1, count:2
and.b32 r5, count:2, 31; fns.b32 r0, u32:1, r5, count:3
mov.b32 <h5, h0>, u32:1; mov.b32 r0, <u16:2, h5>
mov.b64 <h5, h6, h7, h0>, u64:1; mov.b64 d0, <h7, h0, h5, h6>
setp.{{{COMPARISONS},lo,ls,hi,hs}}.[{INT},b32] p0, T:1, T:2
setp.{{{FLOAT_COMPARISONS}}}.[{SCALAR}] p0, T:1, T:2
setp.{{lt,equ}}.ftz.[f16,f32] p0, T:1, T:2
setp.{{lt,geu}}.{{and,or,xor}}.[s32,f32,f16x2,bf16x2] p0|q0, T:1, T:2, {{,!}}pred:3
setp.{{le,neu}}{FTZ}.[f64,f16x2,bf16x2] p0|q0, T:1, T:2
set.{{eq,gtu}}{FTZ}.[u16,s16,u32,s32,f32,{HALF}].[s16,u32,s64,{FLOAT}] T:0, U:1, U:2
set.lt.xor.[u32,f32].[s32,f32] T:0, U:1, U:2, pred:3
selp.[{BITS},f32,f64] T:0, T:1, T:2, pred:3
slct{FTZ}.[b16,f32,u64].[s32,f32] T:0, T:1, T:2, U:3
{{add,sub,mul}}{ROUND}{FTZ}{{,.sat}}.[{FLOAT}] T:0, T:1, T:2
fma{ROUND}{FTZ}{{,.sat}}.[f32,f64] T:0, T:1, T:2, T:3
fma.rn{FTZ}{{,.sat,.relu}}.[{HALF}] T:0, T:1, T:2, T:3
mad.{{rn,rz}}.[f32,f64] T:0, T:1, T:2, T:3
div{{.rn,.rz,.rm,.rp,.approx,.full}}{FTZ}.[f32,f64] T:0, T:1, T:2
{{rcp,sqrt}}{ROUND}{FTZ}.[f32,f64] T:0, T:1
{{rcp,sqrt,rsqrt,sin,cos,lg2,ex2,tanh}}.approx{FTZ}.[{FLOAT}] T:0, T:1
{{abs,neg}}{FTZ}.[{FLOAT}] T:0, T:1
{{min,max}}{FTZ}{{,.NaN}}{{,.xorsign.abs}}.[{FLOAT}] T:0, T:1, T:2
copysign.[f32,f64] T:0, T:1, T:2
testp.{{finite,infinite,number,notanumber,normal,subnormal}}.[f32,f64] p0, T:1
mul{{,.rn,.ftz}}.[{FLOAT}] T:5, T:1, T:2; {{add,sub,add.rn,add.ftz.sat}}.T T:0, T:5, T:3
mul.[f32,f64,f16] T:5, T:1, T:2; {{neg,abs}}.T T:6, T:5; sub.T T:0, T:3, T:6
mul.[f32,f64,f16] T:5, T:1, T:2; mul.T T:6, T:3, T:4; {{add,sub}}.T T:0, T:6, T:5
mul.[f32,f64] T:5, T:1, T:2; add.T T:6, T:5, T:3; {{add,max}}.T T:0, T:5, T:6
mul.f32 r5, f32:1, {{r2,0f3f9d70a4}}; {{div.rn,div.full,min}}.f32 r6, r1, r3; st.b32 (slot+4), r6; membar.cta; add.f32 r0, r5, f32:3 # f32:2
mul.f32 r5, f32:1, {{r2,0f3f9d70a4}}; setp.gt.f32 p5, r1, r2; @p5 bra end; sub.f32 r0, f32:3, r5; end: mov.b16 h0, 0 # f32:2
mul.f32 r5, f32:1, f32:2; bra.uni next; next: sub.f32 r0, f32:3, r5
mul.f32 r5, f32:1, f32:2; setp.gt.f32 p5, f32:3, 0f00000000; @p5 add.f32 r0, r5, r3
cvt{{,.sat}}.[{ANY_INT}].[{ANY_INT}] T:0, U:1
cvt.[u8,s8,u16,s16,s32].[s8,u16,s32] d0, U:1
cvt{ROUND}.[{SCALAR}].[{ANY_INT}] T:0, U:1
cvt.rn.sat.[f16,f32,f64].s32 T:0, s32:1
cvt{INTEGER_ROUND}.[{ANY_INT}].[{SCALAR}] T:0, U:1
cvt.{{rmi,rpi}}.ftz.sat.[s16,s32,u64].f32 T:0, f32:1
cvt{{,.rn,.rz,.rm,.rp,.rni,.rzi,.rmi,.rpi}}{FTZ}{{,.sat}}.[{SCALAR}].[{SCALAR}] T:0, U:1
cvt.{{rn,rz,rna}}{{,.relu}}{{,.satfinite}}.[f16,bf16,tf32].f32 T:0, f32:1
cvt.{{rn,rz}}{{,.relu}}{{,.satfinite}}.[f16x2,bf16x2,e4m3x2,e5m2x2].f32 T:0, f32:1, f32:2
cvt.rn.satfinite{{,.relu}}.[e4m3x2,e5m2x2].f16x2 T:0, f16x2:1
cvt.rn{{,.relu}}.f16x2.[e4m3x2,e5m2x2] r0, T:1
cvt.pack.sat.{{u16,s16}}.s32 r0, s32:1, s32:2
cvt.pack.sat.{{u8,s8,u4,s4,u2,s2}}.s32.b32 r0, s32:1, s32:2, u32:3
st.global.b64 (slot), u64:1; ld.global.{{u8,s8,u16,s16,u32,s32}} {{h0,r0,d0}}, (slot+4)
st.shared.b64 (cell), u64:1; ld.shared.v2.{{u8,s8,u16,s16}} <r5, r0>, (cell); st.shared.v4.u8 (cell), <r0, r5, r1, r0>; ld.shared.b64 d0, (cell)
st.b64 (slot), d1; atom{{,.global}}.{{add,min,max,and,or,xor,inc,dec,exch,add.noftz}}.[u32,s32,u64,s64,b32,b64,{FLOAT}] T:5, (slot), T:2; ld.b64 d0, (slot) # T:1
st.shared.b64 (cell), d1; red.shared.{{add,max,inc,add.noftz}}.[s32,u32,u64,{FLOAT}] (cell), T:2; ld.shared.b64 d0, (cell) # T:1
st.b64 (slot), d1; atom.cas.[{BITS}] T:0, (slot), T:2, T:3; ld.b64 d6, (slot); shl.b64 d6, d6, 7; xor.b64 d0, d0, d6 # T:1
st.b64 (slot), d1; red.global.v2.f32.add (slot), <f32:2, f32:3>; ld.b64 d0, (slot) # f32x2:1
st.b64 (slot), d1; atom.global.v2.{{f16x2,bf16x2}}.{{add,min,max}}.noftz <r0, r5>, (slot), <f16x2:2, r1>; ld.b64 d0, (slot) # f16x2:1
shfl.sync.{{up,down,bfly,idx}}.b32 r0|p0, u32:1, count:2, {{0,31,0x1800,0x181f,0x1007}}, -1
vote.sync.{{all,any,uni}}.pred p0, {{,!}}pred:1, -1
vote.sync.ballot.b32 r0, {{,!}}pred:1, -1
match.any.sync.[b32,b64] r0, T:1, -1 # T:2
match.all.sync.[b32,b64] r0|p0, T:1, -1 # T:2
redux.sync.{{add,min,max,and,or,xor}}.[u32,s32,b32] r0, T:1, -1
elect.sync r0|p0, -1 # u32:1
mov.u32 r0, %{{laneid,lanemask_eq,lanemask_lt,lanemask_le,lanemask_gt,lanemask_ge,nctaid.x,ntid.y}} # u32:1
{{vadd,vsub,vavrg,vabsdiff,vmin,vmax}}{{2,4}}.{{u32.u32.u32,s32.s32.u32}}{{,.sat,.add}} r0, u32:1, u32:2, u32:3
{{vadd4.s32.s32.s32.sat,vset4.u32.s32.lt,vset4.s32.s32.ge.add}} r0.b310, u32:1.b0527, u32:2.b1146, u32:3
{{vsub2.u32.s32.s32.sat,vset2.u32.u32.ne}} r0.h1, u32:1.h03, u32:2.h21, u32:3
{{vadd,vsub,vabsdiff,vmin,vmax}}.{{u32.u32.u32,s32.s32.s32,s32.u32.s32}} r0, u32:1{{,.b2}}, u32:2.h1
{{vabsdiff.u32.u32.u32,vmin.s32.s32.s32,vset.s32.u32.le,vset.u32.s32.gt}}.{{add,min,max}} r0, u32:1, u32:2, u32:3
{{vshl,vshr}}.{{u32.u32,s32.s32}}.u32.{{clamp,wrap}} r0, u32:1, count:2
{{vadd,vsub,vabsdiff,vmin,vmax}}.{{u32.u32.u32,u32.s32.s32,s32.s32.u32,s32.s32.s32}}.sat r0, u32:1, u32:2
{{vadd,vsub,vabsdiff,vmax}}.{{u32.u32.s32,s32.s32.s32}}{{,.sat}} r0.{{b0,b2,h0,h1}}, u32:1, u32:2.b1, u32:3
{{vadd.u32.u32.u32,vsub.s32.s32.s32,vabsdiff.u32.s32.u32,vabsdiff.s32.u32.u32}}{{,.sat}}.{{add,min,max}} r0, u32:1, u32:2, u32:3
{{vshl,vshr}}.{{u32.u32,s32.s32,u32.s32,s32.u32}}.u32{{,.sat}}.clamp.add r0, u32:1, count:2, u32:3
{{vshl,vshr}}.{{u32.u32,s32.s32}}.u32{{,.sat}}.wrap r0.{{b3,h1}}, u32:1, count:2, u32:3
vset.u32.s32.lt r0.{{b1,h0,h1}}, u32:1, u32:2, u32:3
vmad.{{u32.u32.u32,s32.s32.u32,s32.s32.s32,s32.u32.u32,u32.s32.s32}}{{,.po}}{{,.sat}}{{,.shr7}} r0, u32:1, u32:2, u32:3
vmad.{{u32.u32.u32,s32.u32.s32}}{{,.sat}}{{,.shr15}} r0, {{,-}}u32:1.h1, {{,-}}u32:2, {{,-}}u32:3
{{div.approx,div.full}}{FTZ}.f32 r5, f32:1, {{r2,0f40466666}}; {{add,sub.ftz}}.f32 r0, f32:3, r5 # f32:2
rcp.approx{FTZ}.f32 r5, f32:1; add{FTZ}.f32 r0, r5, f32:2
{{div.approx,div.full}}{FTZ}.f32 r0, {{r1,0f3f800000,0f40466666}}, {{r2,0f3f9d70a4,0f7f000001,0f00000003}} # f32:1, f32:2
mul{FTZ}.[f32,f64] T:5, T:1, T:1; {{mov,neg}}.T T:6, T:5; abs.T T:7, T:6; add{FTZ}.T T:0, T:7, T:2
mul{FTZ}.f32 r5, f32:1, f32:2; {{neg,neg.ftz,cvt.f32}}.f32 r6, r5; add{FTZ}.f32 r0, r6, f32:3
mul.f32 r5, f32:1, f32:2; {{mul,mul.rn,div.full}}.f32 r6, r5, {{0f3f800000,0fbf800000}}; add.f32 r0, r6, f32:3
mul.f32 r5, f32:1, f32:2; mul.f32 r6, f32:3, r1; add.f32 r7, r5, r6; {{add,max}}.f32 r0, {{r5,r6}}, r2; mad.lo.u32 r0, r0, 3, r7
mul.f32 r5, f32:1, f32:2; max.f32 r6, r5, r1; add.f32 r0, r5, f32:3
mul.f32 r5, f32:1, f32:2; setp.gt.f32 p5, r1, r2; @p5 st.b32 (slot+4), r1; add.f32 r0, r5, f32:3
mov.f32 r5, 0f3f9d70a4; {{mul,mul.rz,div.rn}}.f32 r6, r5, r5; mul.f32 r7, r6, r5; add.f32 r0, r7, f32:1
{{rcp,sqrt,rsqrt,sin,cos,lg2,ex2,tanh}}.approx.f32 r0, {{0f3fc00001,0f40466666,0f3c9d70a4}} # pred:1
and.b32 r4, count:3, 15; mov.b32 r0, f32:1; again: add.f32 r5, r0, f32:2; mul.f32 r0, r5, r1; add.s32 r4, r4, -1; setp.gt.s32 p5, r4, 0; @p5 bra again
mul.ftz.f32 r5, f32:1, f32:2; neg.ftz.f32 r6, r5; add.ftz.f32 r7, r6, f32:3; mul.ftz.f32 r0, r7, {{r5,r6}}
mul.f32 r5, f32:1, f32:2; mul.f32 r6, f32:3, r1; add.f32 r7, r5, r3; add.f32 r0, r6, r5; sub.f32 r6, r5, r6; xor.b32 r0, r0, r6; mad.lo.u32 r0, r0, 3, r7
"""


def expand_alternatives(text, pattern):
    """Yields `text` for each choice from the comma-separated lists that `pattern` matches, with the choices."""
    parts = re.split(pattern, text)
    for choices in itertools.product(*(part.split(",") for part in parts[1::2])):
        yield "".join(a + b for a, b in zip(parts[::2], (*choices, ""))), choices


def list_forms():
    """Returns a dictionary from the text of each form to the types of its operands."""
    forms = {}
    for line in FORMS.strip().splitlines():
        for typed, types in expand_alternatives(line, r"\[(.*?)\]"):
            for letter, kind in zip("TU", types):
                typed = re.sub(rf"\b{letter}\b", kind, typed)
            if "W:" in typed:
                typed = typed.replace("W:", f"{types[0][0]}{2 * get_bit_width(types[0])}:")
            for text, _ in expand_alternatives(typed, r"\{(.*?)\}"):
                kinds = {int(number): kind for kind, number in re.findall(r"(\w+):([1-4])", text)}
                text = re.sub(r"(\w+):(\d)", get_register_name, text.split(" # ")[0]).translate(str.maketrans("<>()", "{}[]"))
                forms[text] = tuple(re.sub(r"^[bs](?=\d)", "u", kinds[number]) for number in sorted(kinds))
    return forms


def get_register_name(operand):
    kind, number = operand.groups()
    return ("p" if kind == "pred" else {8: "h", 16: "h", 32: "r", 64: "d"}[get_bit_width(kind)]) + number
