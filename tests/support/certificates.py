"""Self-signed certificates, for servers on loopback."""

import subprocess

from tests.support.programs import program


def certify(folder, host):
    """Gives the certificate's file and its key's."""
    name = f"IP:{host}" if host[0].isdigit() else f"DNS:{host}"
    command = (
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN={host} -addext subjectAltName={name} "
        "-keyout private-key.pem -out certificate.pem"
    )
    subprocess.run([program("openssl"), *command.split()], cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem", folder / "private-key.pem"
