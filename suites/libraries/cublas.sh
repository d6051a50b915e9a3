#!/usr/bin/env bash
# Prints the cuBLAS and cuBLASLt cases for calls.c.

# Prints a case, and then each variant of it: `lda=0,m=-1` changes two of the values in braces.
# In a value, `~` stands for a space and `|` for a comma.
print_variants() {
    local template=$1 variant change line
    shift
    for variant in "" "$@"; do
        line=$template
        for change in ${variant//,/ }; do
            while [[ $line =~ \{${change%%=*}=[^}]*\} ]]; do line=${line//"${BASH_REMATCH[0]}"/"${change#*=}"}; done
        done
        while [[ $line =~ \{[a-z_]*=([^}]*)\} ]]; do line=${line//"${BASH_REMATCH[0]}"/"${BASH_REMATCH[1]}"}; done
        line=${line//\~/ }
        echo "${line//|/,}"
    done
}

print_handle_cases() {
    for setting in PointerMode_v2 MathMode AtomicsMode SmCountTarget; do
        print_variants "cublasCreate_v2 >b ; cublasGet$setting {b=b} {out=?4} ; cublasSet$setting {b=b} {v=1} ; cublasGet$setting b ?4 ; cublasDestroy_v2 b" \
            b=0 out=0 v={-1,0,2,3,4,5,8,16,17,18,19,20,24,32,132,133,1000}
    done
    print_variants "cublasCreate_v2 >b ; cublasSetWorkspace_v2 {b=b} {address=R} {size=4096} ; cublasDestroy_v2 b" b=0 address={0,R+16,R+128,R+256} size={0,1} address=0,size=0
    printf '%s\n' "cublasDestroy_v2 0" "cublasSetStream_v2 0 0" "cublasGetStream_v2 0 ?8" "cublasGetStream_v2 h "{?8,0} \
        "cublasGetVersion_v2 "{h,0}" "{?4,0} cublas{,Lt}"GetProperty "{0,1,2,3}" ?4" cublas{,Lt}"GetProperty 0 0" \
        cublas{,Lt}GetCudartVersion cublasLtGetVersion "cublasLtLoggerSetLevel "{-1,7,0} "cublasLtLoggerSetMask 0" \
        cublasLt{,MatmulDesc,MatrixLayout,MatmulPreference}"Destroy 0"
}

print_vector_cases() {
    local t=$1 S=$2 s=$3 size=$4 i=${2,,} mode f
    local common=(h=0 n={-1,0,1,300} incx={-2,0,1} h=0,n=0 n=0,x=0)
    for mode in 0 1; do
        local start="fill $t $t $t ; put S $s:2,-3,0 ; put T i:9 ; cublasSetPointerMode_v2 h $mode ;" a=$s:2 b=$s:-3 zero=$s:0 r=?$size address=?4
        ((mode)) && a=S b=S+$size zero=S+$((2 * size)) r=D address="T ; bits T 4"
        print_variants "$start cublas${S}asum_v2 {h=h} {n=7} {x=A} {incx=3} $r" "${common[@]}"
        print_variants "$start put A $s:2,3,6,4,0,1,4 ; cublas${S}nrm2_v2 {h=h} {n=3} {x=A} {incx=1} $r" h=0 n={-1,0,1} incx={-1,0} n=4,incx=0
        for f in max min; do print_variants "$start cublasI${i}a${f}_v2 {h=h} {n=7} {x=A} {incx=3} $address" "${common[@]}"; done
        print_variants "$start cublas${S}dot_v2 {h=h} {n=7} {x=A} {incx=3} B {incy=2} $r" "${common[@]}" incy={-1,0}
        print_variants "$start cublas${S}scal_v2 {h=h} {n=7} {alpha=$a} {x=C} {incx=3}" "${common[@]}" alpha=$zero
        print_variants "$start cublas${S}axpy_v2 {h=h} {n=7} {alpha=$a} {x=A} {incx=3} C {incy=2}" "${common[@]}" incy=-1 alpha=$zero
        print_variants "$start cublas${S}rot_v2 {h=h} {n=7} {x=C} {incx=3} D {incy=2} $a $b" h=0 n={-1,0} incx=-2 incy=-1
        print_variants "$start cublas${S}gemv_v2 {h=h} {op=0} {m=5} {n=3} {alpha=$a} A {lda=6} B {incx=2} {beta=$b} C {incy=3}" \
            h=0 op={1,2,3} {m,n}={-1,0} lda={0,4,5} op=1,lda=4 incx={-2,0} incy=-2 {alpha,beta}=$zero m=0,lda={0,1} n=0,incx=0 op=1,m=0
    done
    for f in copy swap; do
        print_variants "fill $t $t $t ; cublas$S${f}_v2 {h=h} {n=7} {x=D} {incx=3} C {incy=2}" h=0 n={-1,0} incx=-2 incy=-1
    done
    print_variants "fill $t $t $t ; cublas${S}copy_v2 h 7 D 0 C 2"
    print_variants "fill $t $t $t ; put C $s:nan,inf,1 ; cublas${S}scal_v2 h 3 $s:0 C 1"
    print_variants "fill $t $t $t ; put A $s:nan,inf,1 ; cublas${S}axpy_v2 h 3 $s:0 A 1 C 1"
    print_variants "fill $t $t $t ; put A $s:{v=1|nan|5|nan} ; cublasI${i}amax_v2 h 4 A 1 ?4 ; cublasI${i}amin_v2 h 4 A 1 ?4" 'v=nan|1|5|0'
}

SHAPES=(h=0 {ta,tb}={-1,1,2,3,4} {m,n,k}={-1,0} lda={0,4} ldb={0,3} ldc={0,4} ta=1,lda={3,4} tb=1,ldb={2,3} ta=1,tb=1
    m=0,lda={0,1} m=0,ldc=0 k=0,ldb={0,1} n=0,tb=1,ldb=0 m=0,ta=9 m=0,k=-1 m=0,a=0,c=0 m=33,n=17,k=20,lda=40,ldb=20,ldc=35)
START='{h=h} {ta=0} {tb=0} {m=5} {n=3} {k=4}'

print_matrix_cases() {
    local t=$1 S=$2 s=$3 v=_v2 mode
    [ "$S" = H ] && v=
    local scalars=({alpha,beta}=$s:0 alpha=$s:0,beta=$s:{0,1} m=0,alpha=0)
    print_variants "fill $t $t $t ; cublas${S}gemm$v $START {alpha=$s:2} {a=A} {lda=6} B {ldb=7} {beta=$s:3} {c=C} {ldc=8}" "${SHAPES[@]}" "${scalars[@]}" {alpha,beta}=0 alpha=$s:0,a=0
    print_variants "fill $t $t $t ; cublas${S}gemmStridedBatched $START {alpha=$s:2} {a=A} {lda=6} {sa=32} B {ldb=7} {sb=40} {beta=$s:3} {c=C} {ldc=8} {sc=700} {count=2}" \
        "${SHAPES[@]}" "${scalars[@]}" count={-1,0,1} sa=0 sb=1 a=A+1024,sa=-32 count=0,lda=0 count=1,sc=0 n=1,ldc=5,sc=5
    print_variants "fill $t $t $t ; put T l:A,A+256,B+512,B,C,C+8192 ; cublas${S}gemmBatched $START {alpha=$s:2} {a=T} {lda=6} T+16 {ldb=7} {beta=$s:3} {c=T+32} {ldc=8} {count=2}" \
        "${SHAPES[@]}" "${scalars[@]}" count={-1,0,1}
    print_variants "fill $t $t $t ; put S $s:2 ; put S+16 $s:{beta=3} ; cublasSetPointerMode_v2 h 1 ; cublas${S}gemm$v h 0 0 5 3 {k=4} S A 6 B 7 S+16 C 8" beta=0 k=0
    [ "$S" = H ] || print_variants "fill $t $t $t ; put {address=C} $s:nan ; cublas${S}gemm$v h 0 0 5 3 4 $s:{alpha=2} A 6 B 7 $s:0 C 8" address=A,alpha=0
}

get_scalar_prefix() { case $1 in 64 | 65 | 2) echo h ;; 70 | 71 | 1) echo d ;; 72 | 73 | 10) echo i ;; *) echo f ;; esac; }

print_mixed_type_cases() {
    local ab c compute s
    for compute in 64 65 68 69 70 71 72 73 74 75 77 78 0 1 2 10 14 66; do
        s=$(get_scalar_prefix $compute)
        for ab in 0 1 2 14 3 10 28; do for c in 0 1 2 14 3 10; do
            echo "fill $ab $c 0 ; cublasGemmEx h 1 0 8 4 4 $s:2 A $ab 8 B $ab 8 $s:3 C $c 8 $compute -1"
            ((compute < 64 || ab == 10 || ab == 28)) && continue
            echo "fill $ab $c 0 ; cublasGemmStridedBatchedEx h 1 0 8 4 4 $s:2 A $ab 8 64 B $ab 8 64 $s:3 C $c 8 64 2 $compute -1"
            echo "fill $ab $c 0 ; put T l:A,B,C ; cublasGemmBatchedEx h 1 0 8 4 4 $s:2 T $ab 8 T+8 $ab 8 $s:3 T+16 $c 8 1 $compute -1"
            echo "fill $ab $c 0 ; put T l:A,B,C ; cublasGemmGroupedBatchedEx h i:1 i:0 i:8 i:4 i:4 $s:2 T $ab i:8 T+8 $ab i:8 $s:3 T+16 $c i:8 1 i:1 $compute"
            ((compute == 68)) && echo "fill $ab $c 0 ; cublasSgemmEx h 1 0 8 4 4 f:2 A $ab 8 B $ab 8 f:3 C $c 8"
        done; done
    done
    local odd=(algo={-2,0,23,24,99,100,115,116,999} tyb=0 tyb=0,{m=0,lda=0,alpha=0} tya=99)
    print_variants "fill 2 2 0 ; cublasGemmEx $START {alpha=f:2} {a=A} {tya=2} {lda=6} B {tyb=2} {ldb=7} {beta=f:3} {c=C} 2 {ldc=8} 68 {algo=-1}" "${SHAPES[@]}" "${odd[@]}"
    print_variants "fill 14 14 0 ; cublasGemmStridedBatchedEx $START {alpha=f:2} {a=A} {tya=14} {lda=6} 32 B {tyb=14} {ldb=7} 40 {beta=f:3} {c=C} 14 {ldc=8} 700 {count=2} 68 {algo=99}" \
        "${SHAPES[@]}" "${odd[@]}" count={-1,0} count=0,tyb=0
    print_variants "fill 3 10 0 ; cublasGemmEx h {ta=1} {tb=0} {m=8} {n=4} {k=4} i:2 {a=A} 3 {lda=8} {b=B} 3 {ldb=8} i:3 C 10 {ldc=12} 72 -1" \
        ta=0 tb=1 ta=0,tb=1 {m,n,k}=3 {lda,ldb,ldc}=9 {lda,ldb}=10 a=A+{1,4} b=B+{1,4}
    for S in S D; do
        s=f ab=0 && [ $S = D ] && s=d ab=1
        print_variants "fill $ab $ab 0 ; put T l:A,A+256,A,B,B+512,B+64,C,C+1024,D ; cublasSetPointerMode_v2 h {mode=0} ; cublas${S}gemmGroupedBatched {h=h} i:0,{ta=1} i:1,0 i:2,{m=3} i:4,2 i:3,{k=5} {alpha=$s:2|1} T i:2,{lda=5} T+24 i:4,6 $s:0,3 T+48 i:2,4 {groups=2} {sizes=i:2|1}" \
            h=0 ta={2,3,9} m={-1,0} k=0 lda=4 groups={-1,0,1} 'sizes=i:2|'{-1,0} 'sizes=i:0|1' mode=1 alpha=0 sizes=0
    done
    # These values show which bits of an input count, and how a result is rounded.
    for compute in 68 74 75 77; do
        print_variants "fill 0 0 0 ; rough ; put A f:{v=1.00146484375} ; put B f:1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0 ; cublasGemmEx h 0 0 {m=64} {m=64} 16 f:1 A 0 64 B 0 16 f:0 C 0 64 $compute -1 ; bits C 4" \
            v={1.00048828125,1.0008,1.005,1.01171875,100000} m=1 m=4
    done
    print_variants "fill 0 0 0 ; rough ; put A f:1.00146484375 ; put B f:1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0 ; cublasSetMathMode h {mode=0} ; cublasSgemm_v2 h 0 0 {m=64} {n=64} 16 f:1 A 64 B 16 f:0 C 64 ; bits C 4" \
        mode={1,2,3,19} mode=3,{m,n}={1,2,4}
    print_variants "fill 3 0 0 ; cublasGemmEx h 1 0 8 4 4 f:2 {a=A} 3 {lda=8} B 3 8 f:3 C 0 12 68 -1" lda=9 a=A+1
}

print_descriptor_cases() {
    local a size
    print_variants "cublasLtMatmulDescCreate {out=>d} {compute=68} {scale=0}" out=0 compute={0,1,2,64,66,70,72,77,99} scale={1,2,14,10,99}
    print_variants "cublasLtMatrixLayoutCreate {out=>l} {type=0} {rows=4} {columns=4} {ld=4}" out=0 type={28,99} {rows,columns,ld}={0,-1} ld=3
    echo "cublasLtMatmulPreferenceCreate 0" && echo "cublasLtCreate 0"
    for kind in "MatmulDesc 68 0:39" "MatrixLayout 2 4 5 6:9" "MatmulPreference:13"; do
        local name=${kind%%[ :]*} last=${kind#*:}
        local create="cublasLt${name}Create >o$(sed 's/^[A-Za-z]*//; s/:.*//' <<< "$kind")"
        for ((a = 0; a <= last; a++)); do
            # Attribute 16 exists in the library, but is not documented.
            ((a == 16)) && continue
            echo "$create ; cublasLt${name}GetAttribute o $a 0 0 ?8"
            for size in 1 4 8; do
                echo "$create ; cublasLt${name}GetAttribute o $a ?8 $size ?8 ; cublasLt${name}SetAttribute o $a l:1 $size ; cublasLt${name}GetAttribute o $a ?8 $size 0"
            done
            echo "$create$(printf " ; cublasLt${name}SetAttribute o $a i:%s 4" -1 0 2 3 5 77 1000)"
        done
        printf '%s\n' "$create ; cublasLt$name"{"SetAttribute "{"0 1 l:0 4","o 1 0 4","o 1 l:0 0"},"GetAttribute "{"0 1 ?8 4 ?8","o 1 0 4 ?8","o 1 0 0 0","o 1 ?8 0 ?8","o 1 ?16 16 ?8"}}
    done
}

set_attribute() { echo -n "~;~cublasLtMatmulDescSetAttribute~d~$1~$2~${3-4}"; }
set_layout() { for l in $1; do echo -n "~;~cublasLtMatrixLayoutSetAttribute~$l~$2~$3~${4-4}"; done; }
set_epilogue() { set_attribute 7 i:$1 && set_attribute 8 l:${2-E} 8; }
set_aux() { set_attribute 11 l:${2-X} 8 && set_attribute 12 l:$1 8; }
set_batches() { set_layout "$1" 5 i:$2 && set_layout "$1" 6 l:$3 8; }

print_matmul_cases() {
    local ab c compute e s
    local template="fill {ab=0} {c=0} {e=0} ; cublasLtMatmulDescCreate >d {compute=68} {scale=0}$(set_attribute 3 'i:{ta=1}')$(set_attribute 4 'i:{tb=0}') ;\
 cublasLtMatrixLayoutCreate >a {ab=0} {ar=16} {ac=16} {lda=32} ; cublasLtMatrixLayoutCreate >b {ab=0} {br=16} {n=8} {ldb=16} ;\
 cublasLtMatrixLayoutCreate >c {c=0} {cr=16} {n=8} {ldc=32} ; cublasLtMatrixLayoutCreate >e {d=0} {dr=16} {n=8} {ldd=32}{set=}{more=} ;\
 cublasLtMatmulPreferenceCreate >p{prefer=} ; cublasLtMatmulAlgoGetHeuristic {lt=lt} {desc=d} {la=a} b {lc=c} e {p=p} {capacity=1} {found=>r} {count=?4} ;\
 cublasLtMatmul {lt=lt} {desc=d} {alpha=f:2} {pa=A} {la=a} {pb=B} b {beta=f:3} {pc=C} {lc=c} {pd=D} e {algo=0} {space=0} {size=0} 0"
    local variants=(algo='&r' {lt,la,lc,p}=0 capacity={0,-1} ac=0,cr=0,dr=0 pa=A+2 pd=D+2 set=$(set_attribute 8 l:E 8) set=$(set_aux 128) {ta,tb}={2,3,9} ta=0 tb=1 tb=1,br=8,n=8,ar=8
        {ar,ac,br,cr,dr}=8 {lda,ldb,ldc,ldd}={0,8} ldd=16 n=0 ar=0,br=0 ar=0,br=0,lda=0 pc=D pc=D,ldd=16 pc=0,beta=f:0 pc=0,lc=0,beta=f:0 {alpha,beta}=f:0
        ar=5,br=5,ac=7,cr=7,dr=7,n=3,lda=9,ldb=5,ldc=7,ldd=7 space=R,size=1048576 size=1024 space=R+16,size=1024 space=R+4,size=1024 d=2 {pa,pc,pd}=0 pa=A+4
        "set=$(set_attribute 5 i:1)" "set=$(set_attribute 6 i:0)" "set=$(set_layout a 0 i:2)" "set=$(set_layout 'a b c e' 1 i:1)" "set=$(set_layout a 1 i:1)" "set=$(set_layout 'c e' 1 i:1)"
        "set=$(set_layout c 1 i:1)" "set=$(set_layout a 1 i:2)" "set=$(set_layout a 1 i:9)" "ldb=4,set=$(set_layout b 1 i:1)" "ldb=8,set=$(set_layout b 1 i:1)"
        "set=$(set_batches 'a b c e' 2 512)" "set=$(set_batches 'b c e' 2 512)" "set=$(set_batches 'a b e' 2 512)" "set=$(set_batches 'a b c' 2 512)" "set=$(set_batches 'a b c e' 0 512)"
        "set=$(set_batches 'a b c e' -1 512)" "set=$(set_batches 'b c e' 2 512)$(set_batches a 2 0)" "set=$(set_batches 'b c e' 2 512)$(set_batches a 3 0)"
        "pa=T,more=~;~put~T~l:A|A+64,set=$(set_batches 'a b c e' 2 512)$(set_layout a 8 i:1)"
        "set=$(set_attribute 17 l:S 8)" "set=$(set_attribute 20 l:S 8)" "set=$(set_attribute 21 l:X 8)")
    # A cuBLAS handle may be cast to cuBLASLt's, and its settings then have no effect.
    variants+=(lt=h "lt=g,more=~;~cublasCreate_v2~>g~;~cublas"{SetPointerMode_v2~g~1,SetMathMode~g~3,SetWorkspace_v2~g~E~256})
    for e in 1 2 3 4; do variants+=("alpha=S,beta=$( ((e == 4)) && echo f:3 || echo S+256),set=$(set_attribute 2 i:$e)"); done
    variants+=("alpha=S,beta=0,set=$(set_attribute 2 i:3)" "alpha=S,set=$(set_attribute 2 i:4)$(set_attribute 14 l:16 8)$(set_batches 'a b c e' 2 512)" "set=$(set_attribute 2 i:5)")
    variants+=("pa=T,pb=T+16,pc=T+32,pd=T+48,more=~;~put~T~l:A|A+64|B|B+128|C|C|D|D+4096,set=$(set_layout 'a b c e' 5 i:2)$(set_layout 'a b c e' 8 i:1)")
    for e in 1 2 4 6 32 36 130 134 136 152 160 164 192 208 256 512; do
        local more= bias= with_workspace="prefer=~;~cublasLtMatmulPreferenceSetAttribute~p~1~l:4194304~8,space=R,size=4194304"
        ((e & 96)) && more=~\;~rough
        ((e & 788)) && bias=$(set_attribute 8 l:E 8)
        s=$(set_attribute 7 i:$e)$bias
        variants+=("more=$more,set=$(set_attribute 7 i:$e)" "more=$more,set=$(set_epilogue $e)$(set_aux 128)")
        ((e & 128)) && variants+=("more=$more,set=$s$(set_aux 24)" "more=$more,set=$s$(set_aux 8)" "more=$more,set=$s$(set_aux 0)") && s+=$(set_aux 128)
        variants+=("more=$more,set=$s")
        ((e & 768)) && s+=,ta=0,tb=1,br=16,n=16
        s="$with_workspace,more=$more,set=$s"
        variants+=("$s" "$s,ta=0,tb=1,br=8,n=8,ac=8" "${s/set=/set=$(set_layout 'a b c e' 1 i:1)}" "$s,ab=1,c=1,d=1,e=1,compute=70,scale=1,alpha=d:2,beta=d:3"
            "${s/set=/set=$(set_batches 'a b c e' 2 512)$(set_attribute 10 l:32 8)$(set_attribute 13 l:1024 8)}" "$s,ab=3,c=10,d=10,compute=72,scale=10,alpha=i:2,beta=i:3" "$s,ab=14,e=0")
        ((e & 96)) || variants+=("$s,ab=2,c=2,d=2,e=2")
    done
    for e in 0 2 14; do variants+=("ab=2,c=2,d=2,e=$e,set=$(set_epilogue 4)$(set_attribute 26 i:$e)" "e=$e,set=$(set_epilogue 4)$(set_attribute 26 i:$e)"); done
    for compute in 64:2 64:0 65:2 68:0 68:2 68:1 69:0 70:1 70:0 71:1 72:10 72:0 73:10 74:0 75:0 77:0 78:0; do
        s=$(get_scalar_prefix ${compute#*:})
        for ab in 0 1 2 14 3 28 29; do for c in 0 1 2 14 3 10; do
            # The library accepts these, and writes floats whatever the result's type.
            ((${compute%:*} > 73 && ab == 0 && c != 0)) && continue
            variants+=("ab=$ab,c=$c,d=$c,compute=${compute%:*},scale=${compute#*:},alpha=$s:2,beta=$s:3")
        done; done
    done
    for s in ta=0 lda=24 ar=8,br=8 n=3 "set=$(set_attribute 17 l:S 8)$(set_attribute 18 l:S+4 8)" "set=$(set_attribute 17 l:S 8)$(set_attribute 18 l:S+16 8)" "e=14,set=$(set_epilogue 6)"; do
        variants+=("ab=28,c=14,d=14,$s" "ab=3,c=10,d=10,compute=72,scale=10,alpha=i:2,beta=i:3,$s")
    done
    print_variants "$template" "${variants[@]}"
}

print_stream_cases() {
    local start="fill 0 0 0 ; cuStreamCreate >s 1 ; cublasCreate_v2 >b ; cublasSetStream_v2 b s ; cublasSetWorkspace_v2 b R 33554432 ; sync"
    local gemm="cublasSgemm_v2 b 0 0 5 3 4 f:2 A 6 B 7 f:3 C 8" end="sync ; cublasDestroy_v2 b ; cuStreamDestroy_v2 s"
    echo "$start ; $gemm ; cuStreamBeginCapture_v2 s 2 ; $gemm ; cuStreamEndCapture s >g ; cuGraphInstantiateWithFlags >x g 0 ; cuGraphLaunch x s ; cuGraphLaunch x s ; $end"
    echo "$start ; cuMemHostAlloc >m 4096 0 ; cuMemcpyDtoHAsync_v2 m D 4096 s ; ${gemm/ A / m } ; ${gemm/ C / m } ; cuMemcpyHtoDAsync_v2 X m 4096 s ; $end"
}

print_fault_cases() {
    local gemm="cublasSgemm_v2 h 0 0 2 2 2 f:1 A 2 B 2 f:0 C 2" grouped="cublasGemmGroupedBatchedEx h i:0,0 i:0,0 i:2,3 i:2,3 i:2,3 f:1,1 {a=T} 2 i:2,3 T+24 2 i:2,3 f:0,0 T+48 2 i:2,3 2 i:2,1 68"
    print_variants "fill 0 0 0 ; cublasSgemm_v2 h 0 0 2 2 2 f:1 {a=A} 2 B 2 f:0 {c=C} 2" a={0,A+1} c={0,H}
    print_variants "fill 2 2 0 ; put T l:A,A,A,B,B,B,C,C+64,D ; $grouped" 'a=l:A|A|A'
    print_variants "fill 0 0 0 ; cublasSasum_v2 h 4 {x=A} 1 {r=?4}" r=0
    print_variants "fill 0 0 0 ; cublasSaxpy_v2 h 4 {alpha=f:1} {x=A} 1 C 1" x=0
    print_variants "fill 0 0 0 ; cublasSgemv_v2 h 0 2 2 {alpha=f:1} {a=A} 2 B 1 f:0 C 1" a=0
    print_variants "fill 0 0 0 ; cublasSetPointerMode_v2 h 1 ; cublasSgemm_v2 h 0 0 2 2 2 {alpha=f:1} A 2 B 2 S C 2" alpha=0
    echo "fill 0 0 0 ; curandCreateGenerator >g 100 ; curandGenerate g R 4 ; ${gemm/A/H} ; sync ; $gemm ; cublasSetStream_v2 h 0 ; cublasSetPointerMode_v2 h 0 ;" \
        "cublasCreate_v2 >b ; cublasLtCreate >b ; cublasDestroy_v2 h ; cublasLtDestroy lt ; curandGenerate g R 4 ;" \
        "curandGenerateSeeds g ; curandSetPseudoRandomGeneratorSeed g 1 ; curandCreateGenerator >j 100 ; curandDestroyGenerator g"
    print_variants "curandCreateGenerator >g 100 ; curandGenerate g {address=R} {n=4}" address={0,H} address=0,n=0
}

print_handle_cases
print_vector_cases 0 S f 4
print_vector_cases 1 D d 8
print_matrix_cases 2 H h
print_matrix_cases 0 S f
print_matrix_cases 1 D d
print_mixed_type_cases
print_descriptor_cases
print_matmul_cases
print_stream_cases
print_fault_cases
