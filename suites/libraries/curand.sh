#!/usr/bin/env bash
# Prints random cuRAND cases for calls.c.  Usage: curand.sh host|device SEED COUNT TYPE...
location=$1 state=$2 cases=$3
shift 3
[ "$location" = host ] && create=curandCreateGeneratorHost out=H || create=curandCreateGenerator out=R

# Sets `picked` to one of the arguments.
choose_random() {
    state=$((state * 6364136223846793005 + 1442695040888963407))
    shift $(((state >> 33 & 0x7fffffff) % $#))
    picked=$1
}
print_step() { echo -n " ; $*"; }

print_generate_step() {
    choose_random 1 2 3 5 6 10 255 258 1002 4097 8194 49152 50001 70002 300006 700001
    local n=$((picked * dimensions > 1500000 ? dimensions * 3 : picked * dimensions))
    choose_random bits bits bits Uniform UniformDouble UniformDouble Normal NormalDouble LogNormal LogNormalDouble Poisson
    case $picked in
        bits) ((type >= 203)) && print_step "curandGenerateLongLong g $out $n ; bits $out $((n * 8))" ||
            print_step "curandGenerate g $out $n ; bits $out $((n * 4))" ;;
        Uniform) print_step "curandGenerateUniform g $out $n ; bits $out $((n * 4))" ;;
        UniformDouble) print_step "curandGenerateUniformDouble g $out $n ; bits $out $((n * 8))" ;;
        *Normal) n=$((n + n % 2 * dimensions)) && print_step "curandGenerate$picked g $out $n =f0.25 =f0.5 ; near $out 0 $n" ;;
        *Double) n=$((n + n % 2 * dimensions)) && print_step "curandGenerate$picked g $out $n =d0.25 =d0.5 ; near $out 1 $n" ;;
        Poisson) choose_random 0.5 10 100 3000 50000 400000 && print_step "curandGeneratePoisson g $out $n =d$picked" ;;
    esac
}

for type; do
    for ((i = 0; i < cases; i++)); do
        dimensions=1 drawn=0 order=101
        echo -n "$create >g $type"
        for ((j = 0; j < 9; j++)); do
            ((j == 0 && type < 200)) && picked=seed || choose_random draw draw draw draw draw draw seed offset order seeds
            ((j == 8)) && picked=draw
            case $picked$((type >= 200)) in
                draw?) print_generate_step; drawn=1 ;;
                seed0) choose_random 0 7 7 0xffffffffffffffff 0x9e3779b97f4a7c15 && print_step "curandSetPseudoRandomGeneratorSeed g $picked" ;;
                seed1 | order1) choose_random 1 2 3 50 150 1200 20000 && print_step "curandSetQuasiRandomGeneratorDimensions g $((dimensions = picked))" ;;
                offset?) choose_random 0 0 1 6 4099 262147 4294967290 0x123456789abcdef && print_step "curandSetGeneratorOffset g $picked" ;;
                # On a device, the output of a used MTGP32 is undefined after a change in its number of streams.
                order0) choose_random 100 101 102 $((type == 141 && drawn ? order : 103)) && ((type != 141 || !drawn || picked == 102 || (picked == 103) == (order == 103))) &&
                    order=$((picked == 102 ? order : picked)) && print_step "curandSetGeneratorOrdering g $picked" ;;
                seeds?) print_step "curandGenerateSeeds g" ;;
            esac
        done
        echo " ; curandDestroyGenerator g"
    done
done
