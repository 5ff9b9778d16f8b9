import subprocess


def make_certificate(folder, party):
    """The certificate and the key of a party at 127.0.0.1 that vouches for itself."""
    cert, key = folder / f"{party}.crt", folder / f"{party}.key"
    if not cert.exists():
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        names = ["-subj", f"/CN={party}", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [*command.split(), *names, "-out", cert, "-keyout", key],
            check=True,
            capture_output=True,
        )
    return cert, key
