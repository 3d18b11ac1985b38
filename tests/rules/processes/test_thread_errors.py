from tests.support.analysis import diagnose_text, only


def test_eperm_is_a_seccomp_filter_and_not_a_limit():
    text = (
        "OpenBLAS blas_thread_init: pthread_create failed for thread 1 of 64: Operation not permitted\n"
        "OpenBLAS blas_thread_init: RLIMIT_NPROC -1 current, -1 max\n"
    )
    finding = only(diagnose_text(text * 3), "thread-exhaustion")
    assert "seccomp" in finding.summary
    assert "ulimit" not in finding.remedy
